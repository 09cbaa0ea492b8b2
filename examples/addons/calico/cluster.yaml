# Calico as the pod network, beside kube-proxy. ../README.md has the commands.
apiVersion: rekindle/v1
kind: Cluster
name: calico

kubernetes:
  version: 1.36.6
  controllerManager:
    args: {allocate-node-cidrs: false}   # Calico hands out ranges of its own

api: {vip: 192.0.2.10}

network:
  cni: none
  pods: [10.244.0.0/16]                  # values.yaml repeats this

manifests: [namespace.yaml]

defaults: {os: flatcar, gateway: 192.0.2.1, dns: [192.0.2.1]}

nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, mac: "52:54:00:00:00:12"}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, mac: "52:54:00:00:00:13"}
  - {name: w-1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
