# Imported from openshift-ansible. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: openshift # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: FILL-IN # the source names no Kubernetes release; write one, such as 1.37

network:
  pods: FILL-IN # the range at hosts:9 is unreadable; write it as 10.0.0.0/16
  services: 10.65.0.0/16
  nodePrefix:
    ipv4: 23
  dnsDomain: cluster.local
  cni: builtin # replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: one
    roles: [control-plane]
    address: 198.51.100.1

# Notes:
#   network.cni: builtin replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   the result is plain Kubernetes, without OpenShift's routes, builds, registry, console and security context constraints

# Not carried over:
#   hosts:8: openshift_clusterid: a cluster's name may hold only a to z, digits and dashes
#   hosts:9: osm_cluster_network_cidr: unreadable as an address range
#   hosts:11: osm_api_server_args: unreadable as names and values; check its quotes and brackets
