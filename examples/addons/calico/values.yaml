installation:
  # The default path is under /usr, which is read-only on Flatcar and Fedora CoreOS.
  flexVolumePath: None

  calicoNetwork:
    # Keep this equal to network.pods. The operator looks for the range in kubeadm's ConfigMap,
    # which Rekindle does not have, and would then take 192.168.0.0/16.
    ipPools:
      - cidr: 10.244.0.0/16
        encapsulation: VXLANCrossSubnet   # on a cloud: VXLAN
    bgp: Disabled                         # VXLAN needs none

    # Each node then follows its own kube-proxy, and so uses iptables on Debian.
    linuxDataplane: Nftables

    # Use the declared address. The first one found could be on another link, or be api.vip.
    nodeAddressAutodetectionV4:
      kubernetes: NodeInternalIP
