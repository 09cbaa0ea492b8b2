# Imported from KubeKey. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: orchard-east

kubernetes:
  version: 1.34.1
  featureGates:
    UserNamespacesSupport: true
  apiServer:
    args:
      audit-log-maxage: 7
      event-ttl: 2h
  scheduler:
    args:
      v: 3

etcd:
  args:
    quota-backend-bytes: 4294967296

api:
  vip: 198.51.100.100 # replaces kube-vip, which must no longer hold it
  sans: [api.orchard.example, 203.0.113.100]

network:
  pods:
    - 10.80.0.0/16
    - fd00:80::/64
  services:
    - 10.81.0.0/20
    - fd00:81::/112
  nodePrefix:
    ipv4: 25
    ipv6: 72
  dnsDomain: orchard.internal
  cni: builtin # replaces cilium, and enforces only Kubernetes' own NetworkPolicies

registries:
  docker.io:
    mirrors: ['https://cache.orchard.example']

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky
  ntp: [time.orchard.example]
  kubelet:
    config:
      maxPods: 60
      systemReserved:
        cpu: 200m
      serializeImagePulls: false

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: pear1
    roles: [control-plane, etcd]
    address:
      - 198.51.100.1
      - 2001:db8::1
    labels:
      site: east
  - name: pear2
    roles: [control-plane, etcd, worker]
    address:
      - 198.51.100.2
      - 2001:db8::2
    labels:
      site: east
  - name: pear3
    roles: [etcd]
    address:
      - 198.51.100.3
      - FILL-IN # the source has no IPv6 address for this node
    labels:
      site: east
  - name: plum1
    roles: [worker]
    address:
      - 198.51.100.11
      - 2001:db8::11
    arch: arm64
    labels:
      site: east
      spot: 'true'
      tier: batch

# Notes:
#   network.cni: builtin replaces cilium, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.vip 198.51.100.100 replaces kube-vip, which must no longer hold it; it is announced by ARP or NDP, so the control-plane nodes must share a link

# Not carried over:
#   config.yaml:6: spec.hosts[0].address, spec.hosts[0].user: Rekindle does not log in to machines
#   config.yaml:6: spec.hosts[0].password: secrets are never copied
#   config.yaml:7: spec.hosts[1].address, spec.hosts[1].port: Rekindle does not log in to machines
#   config.yaml:7: spec.hosts[1].privateKey: secrets are never copied
#   config.yaml:13: host depot: it has no role in the cluster
#   config.yaml:20: spec.roleGroups.registry: Rekindle has no such role
#   config.yaml:22: spec.controlPlaneEndpoint.internalLoadbalancer: the balancer built into every node replaces it
#   config.yaml:27: spec.system.ntpServers[1]: a node does not serve time to the others; name a server under defaults.ntp
#   config.yaml:28: spec.system.timezone: the cluster file has no such setting
#   config.yaml:31: spec.kubernetes.clusterName: the name comes from metadata.name, and the DNS domain from dnsDomain
#   config.yaml:33: spec.kubernetes.containerManager: Rekindle installs containerd; tune it under defaults.containerd
#   config.yaml:34: spec.kubernetes.proxyMode: kube-proxy runs in Rekindle's default mode; change that under kubernetes.kubeProxy.args
#   config.yaml:48: spec.etcd.dataDir: Rekindle runs etcd itself; tune it under etcd.args and etcd.snapshots
#   config.yaml:55: spec.registry.auths: set registries.HOST.username and password (env:NAME or file:PATH), and CAs under defaults.trustedCAs
#   config.yaml:57: spec.addons: Rekindle installs no add-ons; list their manifests under manifests
#   config.yaml:60: ClusterConfiguration document: Rekindle installs no add-ons; list their manifests under manifests
