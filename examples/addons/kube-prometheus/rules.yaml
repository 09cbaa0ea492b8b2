# Without the Prometheus operator, spec is a rule file as it stands.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: rekindle, namespace: monitoring}
spec:
  groups:
  - name: rekindle
    rules:
    - alert: RekindleNodeSilent
      expr: up{job="rekindle"} == 0 or absent(up{job="rekindle"})
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "Prometheus gets no metrics from Rekindle on {{ or $labels.node \"any node\" }}. Run rekindle status."
    - alert: RekindleNodeNotJoined
      expr: rekindle_joined == 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.node }} has a step that is not done. Run rekindle doctor."
    - alert: RekindleEtcdMemberOut
      expr: rekindle_etcd_role{role=~"none|learner"}
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: "The etcd member on {{ $labels.node }} does not vote. Run rekindle doctor."
    - alert: RekindleRolloutStopped
      expr: max by (cluster) (rekindle_rollout_state{state="stopped"})
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: A node has rolled back, and the rollout has stopped. Run rekindle status.
    - alert: RekindleRolloutStalled
      expr: max by (cluster) (rekindle_rollout_state{state="stalled"})
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A rollout cannot go on. Run rekindle status.
    - alert: RekindleBackupStale
      expr: min by (cluster, place) (rekindle_backup_age_seconds) > on (cluster) group_left () 2 * max by (cluster) (rekindle_backup_interval_seconds)
      for: 1m
      labels: {severity: critical}
      annotations:
        summary: "The newest etcd snapshot in any {{ $labels.place }} is {{ $value | humanizeDuration }} old. Run rekindle doctor."
    - alert: RekindleCertificateOverdue
      expr: rekindle_certificate_overdue_timestamp_seconds < time()
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.path }} on {{ $labels.node }} should have been replaced by now. Run rekindle doctor."
    - alert: RekindleNetworkPolicyNotEnforced
      expr: rekindle_network_policy_state{state!="enforced"}
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.node }} does not enforce NetworkPolicies ({{ $labels.state }}). Run rekindle doctor."
