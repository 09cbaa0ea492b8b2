# yaml-language-server: $schema=cluster.schema.json
#
# Replace the names and addresses with your own, then run `rekindle validate` and
# `rekindle generate`. `rekindle schema` describes every key.
apiVersion: rekindle/v1
kind: Cluster
name: demo                    # fixed once you have generated

kubernetes:
  version: "1.37"             # or an exact release, such as 1.37.2
  # apiServer:
  #   args: {audit-log-maxage: 30}

# Each machine gets a seed.iso, with its config and firstboot, to attach as a disk. To serve firstboot
# instead, say where you serve out/artifacts. Never serve out itself: the configs hold keys.
# artifacts:
#   url: http://192.0.2.1:8080

# What kubeconfigs name: a free address that one control plane holds at a time, or your own
# load balancer or DNS name. Without either they name one control-plane node.
# api:
#   vip: 192.0.2.10
#   endpoint: k8s.example.com:6443

# These must not overlap the machines' networks, and cannot change later.
# network:
#   pods: 10.244.0.0/16
#   services: 10.96.0.0/16

# Any node key, for every node.
defaults:
  os: flatcar                 # or fedora-coreos, debian, ubuntu, rocky
  gateway: 192.0.2.1
  dns: [192.0.2.1]
  sshKeys: []                 # for people; Rekindle never uses SSH

# An address with a prefix length is set statically, on the link with that MAC. Without one, it is
# the address that DHCP gives. Control-plane nodes run etcd, so have one, three or five.
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, mac: "52:54:00:00:00:12"}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, mac: "52:54:00:00:00:13"}
  - {name: w-1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
  - {name: w-2, address: 192.0.2.22/24, mac: "52:54:00:00:00:22"}
