# Imported from the Puppet Kubernetes module. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: mill

kubernetes:
  version: 1.33.2
  featureGates:
    UserNamespacesSupport: true
  apiServer:
    args:
      audit-log-maxsize: 100
      event-ttl: 3h

etcd:
  args:
    max-wals: 10

api:
  endpoint: api.mill.example:8443 # keep this balancer, and point it at port 6443 of the control-plane nodes
  sans: [203.0.113.1]

network:
  pods: 10.32.0.0/12
  services: 10.100.0.0/16
  dnsDomain: mill.internal
  cni: builtin # replaces weave, and enforces only Kubernetes' own NetworkPolicies

registries:
  docker.io:
    mirrors: ['https://cache.mill.example']

proxy:
  http: http://proxy.mill.example:3128
  https: http://proxy.mill.example:3128
  noProxy: [localhost, .mill.example]

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky
  labels:
    power: hydro
    site: river
  kubelet:
    args:
      v: 2

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: wheel-a
    roles: [control-plane, etcd, worker]
    address: 198.51.100.1
  - name: wheel-b
    roles: [control-plane, etcd, worker]
    address: 198.51.100.2
  - name: wheel-c
    roles: [control-plane, etcd, worker]
    address: FILL-IN # the source has no IPv4 address for this node

# Notes:
#   the Puppet module's data lists no workers; add them under nodes
#   network.cni: builtin replaces weave, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.endpoint api.mill.example:8443: keep this balancer, and point it at port 6443 of the control-plane nodes

# Not carried over:
#   RedHat.yaml:4: kubernetes::kubernetes_package_version: Rekindle chooses its own downloads; serve them from artifacts.url, and images from registries
#   RedHat.yaml:13: kubernetes::etcd_ip: names and addresses come from etcd_initial_cluster
#   RedHat.yaml:17: kubernetes::apiserver_cert_extra_sans[1]: only Puppet can work out this fact or lookup
#   RedHat.yaml:20: kubernetes::feature_gates.RootlessControlPlane: a gate of kubeadm, which Rekindle does not use
#   RedHat.yaml:27: kubernetes::containerd_plugins_registry.docker.io.auth: secrets are never copied
#   RedHat.yaml:28: kubernetes::token: secrets are never copied
#   RedHat.yaml:29: kubernetes::sa_key: secrets are never copied
#   RedHat.yaml:33: ntp::servers: the cluster file has no such setting
#   wheel-a.yaml:1: kubernetes::etcdserver_key: secrets are never copied
