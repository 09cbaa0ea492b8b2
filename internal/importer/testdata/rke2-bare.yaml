# Imported from the RKE2 Ansible role. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: rke2 # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: FILL-IN # the source names no Kubernetes release; write one, such as 1.37

network:
  pods: 10.42.0.0/16
  services: 10.43.0.0/16
  dnsDomain: cluster.local
  cni: builtin # replaces canal, and enforces only Kubernetes' own NetworkPolicies

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: one
    roles: [control-plane, etcd, worker]
    address: 198.51.100.1 # from ansible_host
    taints: ['CriticalAddonsOnly=true:NoExecute']
  - name: two
    roles: [worker]
    address: 198.51.100.2 # from ansible_host

# Notes:
#   network.cni: builtin replaces canal, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   RKE2's packaged ingress controller and metrics server are not installed; list those that you need under manifests
