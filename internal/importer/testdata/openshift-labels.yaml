# Imported from openshift-ansible. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: openshift # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: FILL-IN # the source names no Kubernetes release; write one, such as 1.37

api:
  sans: [helm.dock.example]

network:
  pods: 10.64.0.0/16
  services: 10.65.0.0/16
  nodePrefix:
    ipv4: 25
  dnsDomain: cluster.local
  cni: builtin # replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: helm
    roles: [control-plane, worker]
    address: 198.51.100.1 # from ansible_host
    kubelet:
      args:
        max-pods: 80
        image-gc-high-threshold: 90
  - name: log
    roles: [etcd]
    address: 198.51.100.2
  - name: deck
    roles: [worker]
    address: 198.51.100.3
    labels:
      region: primary
      zone: west
    kubelet:
      args:
        max-pods: 80
        image-gc-high-threshold: 90

# Notes:
#   network.cni: builtin replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   the result is plain Kubernetes, without OpenShift's routes, builds, registry, console and security context constraints

# Not carried over:
#   inventory.ini:20: openshift_schedulable: give the node a taint, or cordon it
