# Imported from Kubespray. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: kubespray # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: 1.34.0

api:
  endpoint: 198.51.100.100:443 # keep this balancer, and point it at port 6443 of the control-plane nodes

network:
  pods: 10.233.64.0/18
  services: 10.233.0.0/18
  nodePrefix:
    ipv4: 25
  dnsDomain: cluster.local
  cni: builtin # replaces calico, and enforces only Kubernetes' own NetworkPolicies

registries:
  docker.io:
    mirrors: ['https://cache.wood.example']

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: elm08.wood.example
    roles: [control-plane, etcd]
    address: 198.51.100.8
    taints: ['maintenance=true:PreferNoSchedule']
  - name: elm09.wood.example
    roles: [control-plane, etcd]
    address: 198.51.100.9
    taints: ['maintenance=true:PreferNoSchedule']
  - name: elm10.wood.example
    roles: [control-plane, etcd]
    address: 198.51.100.10
    taints: ['maintenance=true:PreferNoSchedule']
  - name: FILL-IN # the source knows this machine only as 198.51.100.31; give it a name
    roles: [worker]
    address: 198.51.100.31 # from ansible_host
  - name: yew
    roles: [worker]
    address: 198.51.100.32 # from ansible_host
    labels:
      rack: r1

# Notes:
#   network.cni: builtin replaces calico, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.endpoint 198.51.100.100:443: keep this balancer, and point it at port 6443 of the control-plane nodes

# Not carried over:
#   ansible.cfg: the file is not an inventory or a playbook, and was not read
#   inventory/hosts.ini:2: ansible_port: Rekindle does not log in to machines
#   inventory/hosts.ini:9: ansible_ssh_pass: secrets are never copied
#   inventory/hosts.ini:14: ansible_host: Rekindle does not log in to machines
#   inventory/hosts.ini:20: kube_vip_address: kube_vip_enabled is false
#   inventory/hosts.ini.bak: the file looks like a backup or a sample, and was not read
