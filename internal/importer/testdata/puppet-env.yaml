# Imported from the Puppet Kubernetes module. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: puppet # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: 1.34.1

network:
  pods: 192.168.0.0/16
  services: 10.96.0.0/12
  dnsDomain: cluster.local
  cni: builtin # replaces calico, and enforces only Kubernetes' own NetworkPolicies

defaults:
  os: ubuntu # from OS in kubetool's env file

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: sluice
    roles: [control-plane, etcd]
    address: 198.51.100.1

# Notes:
#   the Puppet module's data lists no workers; add them under nodes
#   network.cni: builtin replaces calico, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests

# Not carried over:
#   env:5: CNI_PROVIDER_VERSION: a setting of the old pod network; to keep that network, set network.cni to none and list it under manifests
#   env:7: KUBE_API_ADVERTISE_ADDRESS: names and addresses come from etcd_initial_cluster
