# Imported from KubeKey. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: forest

kubernetes:
  version: 1.33.4
  apiServer:
    args:
      audit-log-maxage: 14

etcd:
  args:
    election-timeout: 2500

api:
  vip: 198.51.100.100 # replaces kube-vip, which must no longer hold it
  sans: [k8s.forest.example]

network:
  pods: 10.60.0.0/16
  services: 10.61.0.0/16
  nodePrefix:
    ipv4: 23
  dnsDomain: forest.internal
  cni: builtin # replaces flannel, and enforces only Kubernetes' own NetworkPolicies

registries:
  docker.io:
    mirrors: ['https://cache.forest.example']

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky
  kubelet:
    config:
      maxPods: 200

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: fir1
    roles: [control-plane, etcd]
    address: 198.51.100.1
  - name: fir2
    roles: [worker]
    address: 198.51.100.2 # from connector.host
    labels:
      disk: nvme
      pool: main
    taints: ['dedicated=db:NoSchedule']
  - name: FILL-IN # the source knows this machine only as 198.51.100.3; give it a name
    roles: [worker]
    address: 198.51.100.3 # from the host's name
    labels:
      disk: hdd
      pool: main

# Notes:
#   network.cni: builtin replaces flannel, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.vip 198.51.100.100 replaces kube-vip, which must no longer hold it; it is announced by ARP or NDP, so the control-plane nodes must share a link

# Not carried over:
#   config.yaml:7: spec.kubernetes.helm_version: Rekindle chooses its own downloads; serve them from artifacts.url, and images from registries
#   config.yaml:13: spec.kubernetes.control_plane_endpoint.host: lb.kubesphere.local exists only in KubeKey's hosts files; the balancer built into every node replaces it
#   config.yaml:14: spec.kubernetes.control_plane_endpoint.port: only KubeKey can work out this template
#   config.yaml:18: spec.etcd.env.token: secrets are never copied
#   inventory.yaml:8: spec.hosts.fir1.connector: Rekindle does not log in to machines
#   inventory.yaml:15: host store: it has no role in the cluster
