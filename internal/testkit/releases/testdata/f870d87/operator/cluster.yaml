apiVersion: rekindle/v1
artifacts:
  url: http://192.0.2.1:8080/artifacts
defaults:
  containerd: |
    [plugins."io.containerd.cri.v1.runtime"]
    restrict_oom_score_adj = true
  files:
  - content: changed
    path: /etc/motd
  kubelet:
    config:
      evictionHard:
        imagefs.available: 0%
        imagefs.inodesFree: 0%
        nodefs.available: 0%
        nodefs.inodesFree: 0%
      failCgroupV1: false
      imageGCHighThresholdPercent: 100
  ntp:
  - 192.0.2.123
  os: flatcar
  sysctls:
    fs.inotify.max_user_instances: '1024'
    fs.inotify.max_user_watches: '192521'
kind: Cluster
kubernetes:
  kubeProxy:
    args:
      conntrack-max-per-core: 0
  version: 1.37.2
maintenance:
  window: 00:00-23:59
name: lab
nodes:
- address: 192.0.2.11/24
  gateway:
  - 192.0.2.1
  mac: 52:54:2c:b9:a2:b5
  name: cp-1
  os: flatcar
  roles:
  - control-plane
- address: 192.0.2.21/24
  gateway:
  - 192.0.2.1
  labels:
    example.com/rack: a
  mac: 52:54:54:94:62:99
  name: w-1
  os: debian
pools:
- name: burst
  ranges:
  - 192.0.2.128/28
