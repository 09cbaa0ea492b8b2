# A policy engine that fails closed and has no pods. It covers every resource but those that the test
# lists in place of the word in capitals.
apiVersion: v1
kind: Service
metadata: {name: policy}
spec:
  selector: {app: policy}
  ports: [{port: 443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - name: policy.example.com
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {service: {name: policy, namespace: default}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}]
    matchConditions:
      - name: exempt
        expression: "!(request.resource.resource in 'EXEMPT'.split(' '))"
