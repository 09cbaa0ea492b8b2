# Longhorn on three workers, each with a disk for it. ../README.md has the commands.
apiVersion: rekindle/v1
kind: Cluster
name: longhorn

kubernetes: {version: 1.36.6}

api: {vip: 192.0.2.10}

manifests: [namespace.yaml]

defaults:
  os: debian
  gateway: 192.0.2.1
  dns: [192.0.2.1]
  files:
    # The kubelet starts after the packages are installed, so this works at the first boot too.
    - path: /etc/systemd/system/kubelet.service.d/longhorn.conf
      roles: [worker]
      content: |
        [Unit]
        Wants=iscsid.service modprobe@iscsi_tcp.service modprobe@dm_crypt.service

nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, mac: "52:54:00:00:00:12"}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, mac: "52:54:00:00:00:13"}
  - name: w-1
    address: 192.0.2.21/24
    mac: "52:54:00:00:00:21"
    packages: &packages [open-iscsi, nfs-common, cryptsetup, dmsetup]
    disks: [{serial: EXAMPLE0121, mount: /var/lib/longhorn}]
  - name: w-2
    address: 192.0.2.22/24
    mac: "52:54:00:00:00:22"
    packages: *packages
    disks: [{serial: EXAMPLE0122, mount: /var/lib/longhorn}]
  - name: w-3
    address: 192.0.2.23/24
    mac: "52:54:00:00:00:23"
    packages: *packages
    disks: [{serial: EXAMPLE0123, mount: /var/lib/longhorn}]
