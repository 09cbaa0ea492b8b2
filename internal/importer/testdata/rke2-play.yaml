# Imported from the RKE2 Ansible role. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: rke2 # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: 1.34.2
  apiServer:
    args:
      feature-gates: UserNamespacesSupport=true,InPlacePodVerticalScaling=true
  scheduler:
    args:
      v: 2

etcd:
  args:
    quota-backend-bytes: 4294967296

api:
  vip: 198.51.100.100 # replaces keepalived, which must no longer hold it
  sans: [api.hive.example, 203.0.113.1]

network:
  pods: 10.70.0.0/16
  services: 10.43.0.0/16
  dnsDomain: cluster.local
  cni: builtin # replaces multus and cilium, and enforces only Kubernetes' own NetworkPolicies

registries:
  _default:
    mirrors: ['https://cache.hive.example']

proxy:
  http: http://proxy.hive.example:3128
  https: FILL-IN # site.yml:30: it refers to a secret, and secrets are never copied
  noProxy: [.hive.example, 10.0.0.0/8]

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky
  kubelet:
    args:
      system-reserved: cpu=100m,memory=100Mi
    config:
      imageGCLowThresholdPercent: 70

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: hive1
    roles: [control-plane, etcd, worker]
    address: 198.51.100.1
  - name: bee1
    roles: [worker]
    address: 198.51.100.11 # from ansible_host
    labels:
      job: forage
    taints: ['outside=true:NoSchedule']
  - name: bee2
    roles: [worker]
    address: FILL-IN # the source has no IPv4 address for this node
    labels:
      job: forage
    taints: ['outside=true:NoSchedule']
  - name: bee3
    roles: [worker]
    address: 198.51.100.13 # from ansible_host

# Notes:
#   network.cni: builtin replaces multus and cilium, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.vip 198.51.100.100 replaces keepalived, which must no longer hold it; it is announced by ARP or NDP, so the control-plane nodes must share a link
#   RKE2's packaged ingress controller and metrics server are not installed; list those that you need under manifests

# Not carried over:
#   group_vars/all.yml:1: rke2_version: the value at site.yml:8 takes precedence
#   hosts.ini:2: ansible_host: Rekindle does not log in to machines
#   hosts.ini:6: ansible_host: Rekindle does not log in to machines
#   hosts.ini:6: rke2_agent_options[0]: it refers to a fact or a variable that these files do not set
#   hosts.ini:10: host smoker: it is in neither brains nor hands
#   hosts.ini:10: ansible_host: set for a group or host that includes no node
#   settings.yml:1: rke2_token: secrets are never copied
#   site.yml:1: play: Rekindle runs no Ansible; use files, units or manifests for what it did
#   site.yml:20: rke2_kubelet_arg[1]: Rekindle writes the kubelet's config file; add to it under kubelet.config
#   site.yml:26: rke2_server_options.etcd-s3-secret-key: secrets are never copied
#   site.yml:30: rke2_environment_options[1]: it refers to a secret, and secrets are never copied
#   site.yml:32: rke2_environment_options.AWS_SECRET_ACCESS_KEY: secrets are never copied
#   site.yml:34: role firewall: Rekindle runs no Ansible; use files, units or manifests for what it did
#   site.yml:40: rke2_custom_registry_mirrors[0].rewrite: containerd cannot rewrite image names; give the mirror a URL with the path, or serve images under their own names
#   site.yml:41: rke2_custom_registry_configs: set registries.HOST.username and password (env:NAME or file:PATH), and CAs under defaults.trustedCAs
