# Rekindle's own metrics, from every node.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: rekindle, namespace: monitoring}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector: {matchNames: [kube-system]}
  selector:
    matchLabels: {app.kubernetes.io/name: rekindle}
  endpoints:
  - port: https-metrics
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig: {caFile: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
    relabelings:
    - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
