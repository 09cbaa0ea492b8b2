# Imported from KubeKey. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: shed

kubernetes:
  version: '1.20' # older than Rekindle supports; write 1.33 or later

api:
  endpoint: 198.51.100.9:8443 # keep this balancer, and point it at port 6443 of the control-plane nodes

network:
  pods: 10.233.64.0/18
  services: 10.233.0.0/18
  dnsDomain: shed.internal
  cni: builtin # replaces calico, and enforces only Kubernetes' own NetworkPolicies

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: a1
    roles: [control-plane, etcd, worker]
    address: 198.51.100.1
  - name: a2
    roles: [worker]
    address: FILL-IN # the source has no IPv4 address for this node

# Notes:
#   kubernetes.version 1.20 is older than Rekindle supports; write 1.33 or later
#   network.cni: builtin replaces calico, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.endpoint 198.51.100.9:8443: keep this balancer, and point it at port 6443 of the control-plane nodes
#   a1: address 2001:db8::1 is left out, since the cluster has no IPv6 ranges

# Not carried over:
#   cluster.yml:7: spec.Hosts[0].address: Rekindle does not log in to machines
#   cluster.yml:8: spec.Hosts[1].address: not an IP address, and names are never looked up
#   cluster.yml:14: spec.controlPlaneEndpoint.domain: lb.kubesphere.local exists only in KubeKey's hosts files; the balancer built into every node replaces it
