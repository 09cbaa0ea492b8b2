# Imported from openshift-ansible. This describes a new cluster: Rekindle does not take over
# a running one, and moves no workloads or data. Complete the marked lines, read the end of
# this file, then run `rekindle validate`.
apiVersion: rekindle/v1
kind: Cluster
name: openshift # choose a name now: it cannot change once the cluster runs

kubernetes:
  version: FILL-IN # the source names no Kubernetes release; write one, such as 1.37
  controllerManager:
    args:
      resource-quota-sync-period: 10s

api:
  endpoint: api.port.example:8443 # keep this balancer, and point it at port 6443 of the control-plane nodes
  sans: [gate.port.example]

network:
  pods: 10.128.0.0/14
  services: 172.30.0.0/16
  nodePrefix:
    ipv4: 23
  dnsDomain: cluster.local
  cni: builtin # replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies

proxy:
  https: http://proxy.port.example:3128
  noProxy: [.port.example, gate]

defaults:
  os: FILL-IN # flatcar, fedora-coreos, debian, ubuntu or rocky

# An address without a prefix length is the one that DHCP or the image gives the machine.
# To have Rekindle configure it, add the prefix length, and gateway and dns under defaults.
nodes:
  - name: quaya.port.example
    roles: [control-plane, etcd, worker]
    address: 198.51.100.1
    labels:
      node-role.kubernetes.io/infra: 'true'
  - name: quayb.port.example
    roles: [control-plane, etcd]
    address: 198.51.100.2
  - name: quayc.port.example
    roles: [control-plane, etcd]
    address: 198.51.100.3 # from ansible_host
  - name: crane1.port.example
    roles: [worker]
    address: 198.51.100.11
    labels:
      lift: heavy
    kubelet:
      args:
        pods-per-core: 20
  - name: crane2.port.example
    roles: [worker]
    address: FILL-IN # the source has no IPv4 address for this node
    labels:
      node-role.kubernetes.io/compute: 'true'

# Notes:
#   network.cni: builtin replaces OpenShift SDN, and enforces only Kubernetes' own NetworkPolicies; for another network, write none and list it under manifests
#   api.endpoint api.port.example:8443: keep this balancer, and point it at port 6443 of the control-plane nodes
#   the result is plain Kubernetes, without OpenShift's routes, builds, registry, console and security context constraints

# Not carried over:
#   hosts:8: host gate.port.example: it is in none of masters, nodes and etcd, so it is not a node
#   hosts:8: ansible_host: set for a group or host that includes no node
#   hosts:26: openshift_release: an OpenShift version is not a Kubernetes version
#   hosts:29: openshift_node_groups[0].edits[1]: a setting of OpenShift that the cluster file has no counterpart for
#   hosts:29: openshift_node_groups[1]: no node is in this node group
#   hosts:30: openshift_master_identity_providers: Kubernetes has no login server; set the oidc- flags under kubernetes.apiServer.args
#   hosts:31: openshift_master_htpasswd_users: secrets are never copied
