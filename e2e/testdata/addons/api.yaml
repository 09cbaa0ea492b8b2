# An aggregated API. The test fills in the words in capitals.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.greetings.example.com}
spec:
  group: greetings.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  caBundle: CA_BUNDLE
  service: {name: greetings, namespace: default}
---
apiVersion: v1
kind: Secret
metadata: {name: greetings}
data: {TLS_PEM: SERVING_PAIR}
---
apiVersion: v1
kind: Service
metadata: {name: greetings}
spec:
  selector: {app: greetings}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: greetings}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: greetings, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: greetings, namespace: default}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greetings}
spec:
  selector: {matchLabels: {app: greetings}}
  template:
    metadata: {labels: {app: greetings}}
    spec:
      serviceAccountName: greetings
      nodeSelector: {kubernetes.io/hostname: w-1}
      containers:
        - name: api
          image: registry.lab.invalid/addon:1
          args: [api]
          envFrom: [{secretRef: {name: greetings}}]
          readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}
