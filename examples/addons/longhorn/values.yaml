defaultSettings:
  # Keep this equal to the mount of the workers' disks. Anywhere else, a reimage erases the replicas.
  defaultDataPath: /var/lib/longhorn

csi:
  # The same on every OS, so Longhorn need not work it out from the kubelet's command line.
  kubeletRootDir: /var/lib/kubelet
