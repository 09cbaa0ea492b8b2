{{- with .Enforcer -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:enforcer"}
rules:
- {apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:enforcer"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:enforcer"}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{.Name}}
  namespace: kube-system
  labels: {k8s-app: {{.Name}}}
spec:
  selector:
    matchLabels: {k8s-app: {{.Name}}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {k8s-app: {{.Name}}}
    spec:
      serviceAccountName: {{.Name}}
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      {{- /* It takes five seconds to end, in which the pods that a policy selects get no new connection. */}}
      terminationGracePeriodSeconds: 1
      containers:
      - name: enforcer
        image: {{.Image}}
        command:
        - /bin/netpol
        - --hostname-override=$(NODE_NAME)
        - --fail-open=false
        - --nfqueue-id={{.Queue}}
        - --netfilter-bug-1766-fix={{.EarlyDNS}}
        - --metrics-bind-address=127.0.0.1:{{.MetricsPort}}
        env:
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
        - {name: KUBERNETES_SERVICE_PORT, value: "{{.APIPort}}"}
        resources:
          requests: {cpu: 50m, memory: 50Mi}
        securityContext:
          runAsUser: 0
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {add: [NET_ADMIN], drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
          seLinuxOptions: {type: spc_t}
        {{- /* From containerd it learns a new pod's address before the pod runs. */}}
        volumeMounts:
        - {name: nri, mountPath: /var/run/nri}
      volumes:
      - {name: nri, hostPath: {path: /run/nri}}
{{- end}}
