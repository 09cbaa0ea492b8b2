rule_files: [rules.yml]
tests:
- name: a healthy cluster, one of whose etcd nodes has no fresh snapshot
  interval: 1m
  input_series:
  - {series: 'up{job="rekindle", node="a"}', values: 1x30}
  - {series: 'rekindle_joined{node="a"}', values: 0x5 1x25}
  - {series: 'rekindle_etcd_role{node="a", role="follower"}', values: 1x30}
  - {series: 'rekindle_rollout_state{node="a", state="done"}', values: 1x30}
  - {series: 'rekindle_network_policy_state{node="a", state="enforced"}', values: 1x30}
  - {series: 'rekindle_certificate_overdue_timestamp_seconds{node="a"}', values: 9999x30}
  - {series: 'rekindle_backup_interval_seconds{node="a"}', values: 600x30}
  - {series: 'rekindle_backup_age_seconds{node="a", place="node"}', values: 600x30}
  - {series: 'rekindle_backup_age_seconds{node="b", place="node"}', values: 9999x30}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 20m, exp_samples: []}
- name: all is wrong
  interval: 1m
  input_series:
  - {series: 'rekindle_joined{node="a"}', values: 0x30}
  - {series: 'rekindle_etcd_role{node="a", role="none"}', values: 1x30}
  - {series: 'rekindle_rollout_state{node="a", state="stopped"}', values: 1x30}
  - {series: 'rekindle_rollout_state{node="b", state="stalled"}', values: 1x30}
  - {series: 'rekindle_network_policy_state{node="a", state="no-enforcer"}', values: 1x30}
  - {series: 'rekindle_certificate_overdue_timestamp_seconds{node="a"}', values: 1x30}
  - {series: 'rekindle_backup_interval_seconds{node="a"}', values: 600x30}
  - {series: 'rekindle_backup_age_seconds{node="a", place="node"}', values: 600x30}
  - {series: 'rekindle_backup_age_seconds{node="a", place="bucket"}', values: 1201x30}
  promql_expr_test:
  - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
    eval_time: 20m
    exp_samples: [{labels: "{}", value: 8}]
