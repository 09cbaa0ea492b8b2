# Every key. Paths are relative to this file.
apiVersion: rekindle/v1
kind: Cluster
name: prod

secrets:
  recipients: []                      # age public keys; the private one comes from REKINDLE_AGE_KEY

pki:
  certLifetime: 8760h                 # component certificates; nodes renew them

kubernetes:
  version: 1.37.2                     # also v1.37.2, or 1.37 for Rekindle's choice of patch release
  featureGates: {UserNamespacesSupport: true}
  cloudProvider: none                 # external: a cloud controller from `manifests` initialises nodes
  metrics: false                      # true: metrics are served on the node's address, with Services
  podSecurity: baseline               # or privileged, or restricted; kube-system is exempt
  adminGroup: rekindle:admins         # change it to shut out every earlier kubeconfig
  apiServer:
    args: {audit-log-maxage: 30}      # a map, or a list of name=value with or without dashes
  controllerManager:
    args: [--terminated-pod-gc-threshold=1000]
  scheduler: {args: {v: 1}}
  kubeProxy: {enabled: true, args: {}}
  coreDNS:
    enabled: true
    replicas: 2
    forwarders: [192.0.2.1]           # in place of the nodes' resolvers
    stubDomains: {corp.example.com: ["192.0.2.53:5353"]}

etcd:
  args: {quota-backend-bytes: 8589934592}
  snapshots:
    every: 6h
    keep: 8
    dir: /var/lib/rekindle/snapshots
    s3:                               # one node uploads each, encrypted
      endpoint: https://s3.example.com
      bucket: backups
      prefix: etcd
      region: eu-central-1
      accessKey: "env:S3_ACCESS_KEY"
      secretKey: "env:S3_SECRET_KEY"

api:
  vip: 192.0.2.10                     # held by one control-plane node at a time
  endpoint: k8s.example.com:6443      # what kubeconfigs name; defaults to the VIP, then to a node
  sans: [k8s.internal.example.com]

network:
  pods: [10.244.0.0/16, "fd00:10:244::/56"]
  services: [10.96.0.0/16, "fd00:10:96::/112"]
  nodePrefix: {ipv4: 24, ipv6: 64}
  dnsDomain: cluster.local
  cni: builtin                        # or none
  policy: true                        # false: NetworkPolicies are not enforced

artifacts:
  url: http://192.0.2.1:8080/artifacts
  seed: firstboot                     # what a seed.iso holds, or all; the default without url
  offline: false                      # true: nodes never try upstream
  images: []                          # more images for `rekindle fetch` to bundle and nodes to preload

registries:
  docker.io: {mirrors: ["https://mirror.example.com"]}
  registry.example.com: {username: puller, password: "env:REGISTRY_PASSWORD"}   # or file:PATH
  "192.0.2.50:5000": {skipVerify: false} # true: take any certificate from this host

proxy:
  http: http://proxy.example.com:3128
  https: http://proxy.example.com:3128
  noProxy: [.example.com]             # only containerd, downloads and packages use the proxy

manifests: [manifests/*.yaml]         # files or globs, applied once per content

versions: {etcd: 3.7.4, containerd: 2.3.7, runc: 1.4.4, cniPlugins: 1.9.1, coredns: 1.14.6}
maintenance: {window: "Sat,Sun 02:00-05:00 Europe/Berlin"}

defaults:
  os: flatcar
  osVersion: stable
  arch: amd64
  platform: metal                     # qemu, proxmox, vmware, openstack, aws, azure, gce, hetzner
  gateway: [192.0.2.1, "2001:db8::1"]
  dns: [192.0.2.1]
  ntp: [192.0.2.1]
  sshKeys: []                         # for people; Rekindle never uses SSH
  trustedCAs: []                      # paths or PEM
  kubelet: {args: {}, config: {maxPods: 200}}
  containerd: |
    [debug]
    level = "info"
  sysctls: {fs.inotify.max_user_instances: 1024}
  files:
    - {path: /etc/motd, mode: "0644", content: "Managed by Rekindle\n"}
    - {path: /etc/issue, roles: [control-plane], source: files/issue}
  units:
    - name: hello.service
      enabled: true
      roles: [worker]
      content: |
        [Service]
        Type=oneshot
        ExecStart=/usr/bin/echo hello
        [Install]
        WantedBy=multi-user.target
  butane:                             # merged last on Ignition systems
    storage:
      directories: [{path: /var/lib/cache}]
  cloudConfig:                        # merged last on cloud-init systems
    timezone: Etc/UTC

nodes:
  - name: cp-1
    roles: [control-plane, etcd]
    address: [192.0.2.11/24, "2001:db8::11/64"]
    mac: "52:54:00:00:00:11"
    install: {disk: /dev/disk/by-id/nvme-EXAMPLE_0001}   # for a netboot; or serial, or wwn
    bmc:
      address: https://198.51.100.11
      user: admin
      password: env:BMC_PASSWORD
      fingerprint: 8e3f6d4c3a8f7b5e2d1c0b9a8f7e6d5c4b3a2918f7e6d5c4b3a2918f7e6d5c4b
      uuid: 00112233-4455-6677-8899-aabbccddeeff
    links:
      - {vlan: 50, address: 172.16.0.11/24, routes: [{to: 172.17.0.0/16, via: 172.16.0.1}]}
      - {mac: "52:54:00:00:01:11", mtu: 9000, address: 172.18.0.11/24}
      - {interface: ens2, address: 172.19.0.11/24}
      - {bond: {mode: 802.3ad, macs: ["52:54:00:00:02:11", "52:54:00:00:03:11"]}, address: 172.20.0.11/24}
  - name: cp-2
    roles: [control-plane, etcd]
    os: rocky
    osVersion: "9"
    address: [192.0.2.12/24, "2001:db8::12/64"]
    bond: {mode: 802.3ad, macs: ["52:54:00:00:00:12", "52:54:00:00:01:12"]}
    vlan: 40
    mtu: 1500
    install: {serial: EXAMPLE0012}
    bmc: {address: "ipmi://198.51.100.12", user: admin, password: "env:BMC_PASSWORD", firmware: bios}
    image:                              # your own files for a netboot
      disk:
        url: https://images.example.com/rocky.qcow2
        sha256: 5b0c3a1f0d5c4e2b9a8f7e6d5c4b3a2918f7e6d5c4b3a2918f7e6d5c4b3a2918
      kernel:
        url: https://images.example.com/vmlinuz
        sha256: 6c1d4b2a1e6d5f3c0b9a8f7e6d5c4b3a2918f7e6d5c4b3a2918f7e6d5c4b3a29
      initrd:
        url: https://images.example.com/initrd.img
        sha256: 7d2e5c3b2f7e6a4d1c0b9a8f7e6d5c4b3a2918f7e6d5c4b3a2918f7e6d5c4b3a
  - name: etcd-1
    roles: [etcd]
    os: fedora-coreos
    address: [192.0.2.13/24, "2001:db8::13/64"]
    interface: eno1
    etcdDisk: {serial: EXAMPLE0002}     # formatted if empty; a reimage keeps its data
  - name: gpu-1.rack2.example.com
    os: ubuntu
    osVersion: "24.04"
    arch: arm64
    address: [192.0.2.21, "2001:db8::21"]   # from DHCP reservations
    packages: [open-iscsi]
    labels: {example.com/gpu: "true"}
    taints: ["example.com/gpu=true:NoSchedule"]
    disks: [{wwn: "0x5000c500a1b2c3d4", mount: /var/lib/data}]   # likewise

pools:
  - name: burst                       # clones call themselves burst-<MAC address>
    os: debian
    osVersion: "13"
    ranges: [192.0.2.128/25, "2001:db8::1:0/112"]
    forgetAfter: 1h                   # delete a clone's Node once it has been gone this long
