global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [rules.yml]
scrape_configs:
- job_name: services
  kubernetes_sd_configs: [{role: endpoints}]
  authorization: &login {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
  # The usual charts do not verify the scheduler and the controller manager.
  tls_config: {insecure_skip_verify: true}
  relabel_configs:
  - {source_labels: [__meta_kubernetes_service_name, __meta_kubernetes_endpoint_port_name], regex: ".*;(.*-)?metrics|kubernetes;https", action: keep}
  - {source_labels: [__meta_kubernetes_service_name], regex: rekindle-metrics, action: drop}
  - {source_labels: [__meta_kubernetes_endpoint_port_name], regex: "(https).*", target_label: __scheme__}
  - {source_labels: [__meta_kubernetes_service_name], target_label: job}
  - {source_labels: [__meta_kubernetes_service_label_app_kubernetes_io_name], regex: (.+), target_label: job}
  - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
  metric_relabel_configs: &few [{source_labels: [__name__], regex: process_start_time_seconds, action: keep}]
- job_name: rekindle
  kubernetes_sd_configs: [{role: endpoints}]
  scheme: https
  authorization: *login
  tls_config: &verified {ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt}
  relabel_configs:
  - {source_labels: [__meta_kubernetes_service_label_app_kubernetes_io_name], regex: rekindle, action: keep}
  - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
- job_name: kubelet
  kubernetes_sd_configs: [{role: node}]
  scheme: https
  authorization: *login
  tls_config: *verified
  relabel_configs: [{source_labels: [__meta_kubernetes_node_name], target_label: node}]
  metric_relabel_configs: *few
