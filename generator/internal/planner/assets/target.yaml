{{- with .Target -}}
apiVersion: v1
kind: Service
metadata:
  name: {{.Object}}
  namespace: kube-system
  labels: {app.kubernetes.io/name: {{.Name}}}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {rekindle-k8s.github.io/metrics-of: {{.Name}}}
  ports: [{name: {{.PortName}}, port: {{.Port}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{.Object}}, namespace: kube-system}
spec:
  selector:
    matchLabels: {rekindle-k8s.github.io/metrics-of: {{.Name}}}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {rekindle-k8s.github.io/metrics-of: {{.Name}}, {{.Label}}: {{.LabelValue}}}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      {{- if .Role}}
      nodeSelector: { {{- .Role}}: ""}
      {{- end}}
      containers:
      - name: stand-in
        image: {{.Image}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
{{- end}}
