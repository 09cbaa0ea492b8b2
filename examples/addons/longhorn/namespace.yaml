# Longhorn's pods are privileged, and mount the host's /dev and /proc.
apiVersion: v1
kind: Namespace
metadata:
  name: longhorn-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
