# A Prometheus with the rights that the usual charts give theirs. Its config comes in the ConfigMap prometheus.
apiVersion: v1
kind: ServiceAccount
metadata: {name: prometheus}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus}
rules:
- {apiGroups: [""], resources: [nodes, nodes/metrics, services, endpoints, pods], verbs: [get, list, watch]}
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: default}]
---
apiVersion: v1
kind: Pod
metadata: {name: prometheus}
spec:
  serviceAccountName: prometheus
  nodeSelector: {kubernetes.io/hostname: w-1}
  containers:
  - name: prometheus
    image: registry.lab.invalid/prometheus:1
    args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/data]
    volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
  volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]
---
# As kube-prometheus-stack makes them, for the pods that kubeadm would run.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Service
  metadata: {name: chart-etcd, namespace: kube-system, labels: {app.kubernetes.io/name: chart-etcd}}
  spec: {clusterIP: None, selector: {component: etcd}, ports: [{name: http-metrics, port: 2381}]}
- apiVersion: v1
  kind: Service
  metadata: {name: chart-proxy, namespace: kube-system, labels: {app.kubernetes.io/name: chart-proxy}}
  spec: {clusterIP: None, selector: {k8s-app: kube-proxy}, ports: [{name: http-metrics, port: 10249}]}
- apiVersion: v1
  kind: Service
  metadata: {name: chart-scheduler, namespace: kube-system, labels: {app.kubernetes.io/name: chart-scheduler}}
  spec: {clusterIP: None, selector: {component: kube-scheduler}, ports: [{name: https-metrics, port: 10259}]}
- apiVersion: v1
  kind: Service
  metadata: {name: chart-manager, namespace: kube-system, labels: {app.kubernetes.io/name: chart-manager}}
  spec: {clusterIP: None, selector: {component: kube-controller-manager}, ports: [{name: https-metrics, port: 10257}]}
