# metrics-server needs no key of Rekindle's. ../README.md has the commands.
apiVersion: rekindle/v1
kind: Cluster
name: measured

kubernetes: {version: 1.37.2}

# Once you have downloaded it:
# manifests: [components.yaml]

defaults: {os: flatcar, gateway: 192.0.2.1, dns: [192.0.2.1]}

nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, mac: "52:54:00:00:00:12"}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, mac: "52:54:00:00:00:13"}
  - {name: w-1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
  - {name: w-2, address: 192.0.2.22/24, mac: "52:54:00:00:00:22"}
