# Layer 2 mode needs no BGP daemon.
frrk8s:
  enabled: false

# A node without the worker role has the label node.kubernetes.io/exclude-from-external-load-balancers,
# so a speaker there would announce nothing. To announce from control planes too, set both to true.
speaker:
  tolerateMaster: false
  ignoreExcludeLB: false
