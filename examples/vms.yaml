# Virtual machines that boot from seed disks, with no server. docs/vms.md gives the commands.
apiVersion: rekindle/v1
kind: Cluster
name: virtual

kubernetes:
  version: 1.37.2

api:
  vip: 192.0.2.10

defaults:
  os: debian
  platform: proxmox                   # qemu for libvirt, or vmware
  gateway: 192.0.2.1
  dns: [192.0.2.1]

nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11", etcdDisk: {serial: etcd}}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, mac: "52:54:00:00:00:12", etcdDisk: {serial: etcd}}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, mac: "52:54:00:00:00:13", etcdDisk: {serial: etcd}}

pools:
  - {name: workers, ranges: [192.0.2.128/25], forgetAfter: 1h}
