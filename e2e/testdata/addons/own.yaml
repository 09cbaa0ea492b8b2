# A pod network and a cloud controller. Both run before there is a pod network, and without
# kube-proxy, so they use the host's network and its balancer.
apiVersion: v1
kind: ServiceAccount
metadata: {name: addon, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: addon}
rules: [{apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: addon}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: addon}
subjects: [{kind: ServiceAccount, name: addon, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network, namespace: kube-system}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec:
      serviceAccountName: addon
      hostNetwork: true
      # The test labels the nodes, once it has seen them wait.
      nodeSelector: {example.com/network: "on"}
      tolerations: [{operator: Exists}]
      containers:
        - name: network
          image: registry.lab.invalid/addon:1
          args: [network]
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {runAsUser: 0, capabilities: {add: [NET_ADMIN]}}
          volumeMounts: [{name: cni, mountPath: /etc/cni/net.d}]
      volumes: [{name: cni, hostPath: {path: /etc/cni/net.d}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cloud, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cloud}}
  template:
    metadata: {labels: {app: cloud}}
    spec:
      serviceAccountName: addon
      hostNetwork: true
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{operator: Exists}]
      containers:
        - name: cloud
          image: registry.lab.invalid/addon:1
          args: [cloud]
          env:
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6444"}
