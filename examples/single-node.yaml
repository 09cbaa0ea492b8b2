# One machine that does everything, at the address that DHCP reserves for it.
apiVersion: rekindle/v1
kind: Cluster
name: solo
kubernetes:
  version: "1.37"
nodes:
  - {name: solo, roles: [control-plane, worker], address: 192.0.2.11, os: debian}
