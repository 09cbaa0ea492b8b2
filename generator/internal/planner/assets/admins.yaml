apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:admins"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.AdminGroup}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:reader"}
rules:
- {apiGroups: [""], resources: [namespaces, nodes, services], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rekindle:operator"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumes, pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:readers"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:reader"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.ReaderGroup}}}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.OperatorGroup}}}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.ViewerGroup}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:operators"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rekindle:operator"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.OperatorGroup}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rekindle:viewers"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "view"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{.ViewerGroup}}}
