{{- /* RBAC cannot say what a CSR may hold, and NodeRestriction lets a kubelet write its own pod ranges. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rekindle-node-csrs}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [certificates.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [certificatesigningrequests]}
  matchConditions:
  - name: from-a-node
    expression: 'request.userInfo.groups.exists(g, g in [{{.NodeGroup}}, "system:nodes"])'
  variables:
  - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
  validations:
  - expression: >-
      object.spec.signerName == "kubernetes.io/kube-apiserver-client-kubelet" ||
      object.spec.signerName == "kubernetes.io/kubelet-serving" && "system:nodes" in request.userInfo.groups
    message: a node may ask only for a kubelet's certificates
    reason: Forbidden
  - expression: >-
      size(object.spec.request) <= 8192 && size(object.spec.usages) <= 4 &&
      size(variables.annotations) <= 3 && variables.annotations.all(k, size(variables.annotations[k]) <= {{.MaxRecord}}) &&
      !has(object.metadata.labels) && !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences) &&
      size(object.metadata.?managedFields.orValue([])) <= 1 && size(object.metadata.?name.orValue("")) <= 253 &&
      size(object.metadata.?generateName.orValue("")) <= 320
    message: a node's CSR must be small
    reason: Forbidden
  {{- /* The API server keeps the field sets that a client sends, whatever they name. */}}
  - expression: >-
      object.metadata.?managedFields.orValue([]).all(m, size(m.?apiVersion.orValue("")) <= 64 && [m.?fieldsV1.orValue({})].all(f,
      size(f) <= 3 && f.all(a, size(a) <= 64 && size(f[a]) <= 12 && f[a].all(b, size(b) <= 64 && size(f[a][b]) <= 4 &&
      f[a][b].all(c, size(c) <= 320 && size(f[a][b][c]) == 0)))))
    message: a node's CSR must be small
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rekindle-node-csrs}
spec: {policyName: rekindle-node-csrs, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rekindle-pod-ranges}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}
  matchConditions:
  - name: from-a-kubelet
    expression: '"system:nodes" in request.userInfo.groups'
  validations:
  - expression: >-
      object.?spec.?podCIDRs.orValue([]) == (oldObject == null ? [] : oldObject.?spec.?podCIDRs.orValue([]))
    message: a kubelet may not choose its pod ranges
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rekindle-pod-ranges}
spec: {policyName: rekindle-pod-ranges, validationActions: [Deny]}
