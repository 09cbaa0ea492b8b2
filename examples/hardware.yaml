# Bonds, VLANs and disks on bare metal. docs/hardware.md explains them.
apiVersion: rekindle/v1
kind: Cluster
name: rack

kubernetes:
  version: 1.37.2

artifacts:
  url: http://192.0.2.1:8080/artifacts

defaults:
  os: flatcar
  gateway: 192.0.2.1
  dns: [192.0.2.1]
  bond: {mode: 802.3ad}               # for the nodes that list links
  vlan: 40
  mtu: 9000

nodes:
  - name: cp-1
    roles: [control-plane]
    address: 192.0.2.11/24
    bond: {macs: ["52:54:00:00:00:11", "52:54:00:00:01:11"]}
    install: {serial: EXAMPLE0011}
    etcdDisk: {serial: EXAMPLE0111}
  - name: cp-2
    roles: [control-plane]
    os: fedora-coreos
    address: 192.0.2.12/24
    bond: {macs: ["52:54:00:00:00:12", "52:54:00:00:01:12"]}
    install: {serial: EXAMPLE0012}
    etcdDisk: {wwn: "0x5000c500a1b2c3d4"}
  - name: cp-3
    roles: [control-plane]
    os: debian
    address: 192.0.2.13/24
    bond: {macs: ["52:54:00:00:00:13", "52:54:00:00:01:13"]}
    install: {serial: EXAMPLE0013}
    etcdDisk: {disk: /dev/disk/by-id/nvme-EXAMPLE_0113}
  - name: w-1
    os: rocky
    address: 192.0.2.21               # a DHCP reservation for the bond's first MAC address
    bond: {mode: active-backup, macs: ["52:54:00:00:00:21", "52:54:00:00:01:21"]}
    install: {serial: EXAMPLE0021}
    disks:
      - {serial: EXAMPLE0121, mount: /var/lib/containerd}
      - {serial: EXAMPLE0221, mount: /var/lib/data}
  - name: w-2                         # one link, with the VLAN on it
    os: ubuntu
    address: 192.0.2.22/24
    mac: "52:54:00:00:00:22"
    install: {serial: EXAMPLE0022}
