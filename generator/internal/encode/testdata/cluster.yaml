# One node for each OS, and each way to select a link.
apiVersion: rekindle/v1
kind: Cluster
name: golden
kubernetes: {version: 1.34.3}
api: {endpoint: "k8s.example.com:6443"}
network:
  pods: [10.244.0.0/16, "fd00:10:244::/56"]
  services: [10.96.0.0/16, "fd00:10:96::/112"]
artifacts: {url: "http://192.0.2.1:8080/artifacts"}
defaults:
  gateway: [192.0.2.1, "2001:db8::1"]
  dns: [192.0.2.1, "2001:db8::1"]
  mtu: 9000
  ntp: [192.0.2.1, time.example.com]
  sshKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops"]
  units:
    - {name: hello.service, enabled: true, content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"}
    - {name: fstrim.timer, enabled: false}
nodes:
  - {name: flatcar, os: flatcar, roles: [control-plane], address: [192.0.2.11/24, "2001:db8::11/64"], mac: "52:54:00:00:00:11"}
  - {name: fedora-coreos, os: fedora-coreos, roles: [etcd], address: [192.0.2.12/24, "2001:db8::12/64"], interface: eno1}
  - {name: debian, os: debian, address: [192.0.2.21/24, "2001:db8::21/64"]}
  - {name: rocky, os: rocky, address: [192.0.2.22/24, "2001:db8::22/64"], mac: "52:54:00:00:00:22"}
  - {name: ubuntu, os: ubuntu, arch: arm64, address: [192.0.2.23, "2001:db8::23"]}
