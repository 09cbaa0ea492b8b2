# A cluster on a cloud. main.tf makes its machines; docs/clouds.md gives the commands.
apiVersion: rekindle/v1
kind: Cluster
name: cloud

kubernetes:
  version: 1.37.2

artifacts:
  url: https://artifacts.example.com/cloud   # where you upload out/artifacts

defaults:
  os: ubuntu
  platform: openstack

nodes:                                # no prefix length: the cloud's DHCP gives these addresses
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13}
  - {name: w-1, address: 192.0.2.21}
