# Use the range that each Node gets from network.pods. Cilium's own pool, 10.0.0.0/8, would ignore
# that key and overlap the Services' range.
ipam:
  mode: kubernetes

# No Service works until Cilium runs, so it calls the API through the balancer on its own node.
kubeProxyReplacement: true
k8sServiceHost: 127.0.0.1
k8sServicePort: 6444

# eBPF host routing would carry pods' packets past Rekindle's nftables rule, which keeps them from
# a cloud's metadata service and so from the node's config.
bpf:
  hostLegacyRouting: true

# With Hubble, each `helm template` writes a new CA and private keys into its output.
# Turn it on if you use `helm install`.
hubble:
  enabled: false
