{{- /* The built-in nodeclient and selfnodeclient roles stay unbound: they approve any node name. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:node-policies"}
rules: [{apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:node-policies"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:node-policies"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:enrol"}
rules:
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [create, get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:approver"}
rules:
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [get, list, watch]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests/approval, certificatesigningrequests/status]
  verbs: [update]
- apiGroups: [certificates.k8s.io]
  resources: [signers]
  resourceNames: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving]
  verbs: [approve, sign]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch, update, delete]
- apiGroups: [""]
  resources: [nodes/proxy]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:enrol"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:enrol"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.NodeGroup}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:approver"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:approver"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: {{.ApproverUser}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:node-proxier"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:kubelet-api"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: {{.KubeletClientUser}}}]
