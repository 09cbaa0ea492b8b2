# The chart finds the components as it is. These let it take up servicemonitor.yaml and rules.yaml too,
# which do not bear its release's label.
prometheus:
  prometheusSpec:
    serviceMonitorSelectorNilUsesHelmValues: false
    ruleSelectorNilUsesHelmValues: false
