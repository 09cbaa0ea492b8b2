# Each object comes before what it needs.
apiVersion: example.com/v1
kind: Ember
metadata: {name: first, namespace: hearth}
spec: {glow: "100% $HOME"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: embers.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Ember, plural: embers}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: v1
kind: Namespace
metadata: {name: hearth}
