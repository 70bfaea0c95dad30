# The operator's image. The agent is copied from the same one into each worker's pod.
image:
  repository: elastic-cluster
  tag: dev
  pullPolicy: IfNotPresent

# For the operator's pods, as [{name: ...}]. Workers pull with those of their own pod template.
imagePullSecrets: []

# One replica leads and the others stand by. With only one, a restart can outlast workers' leases.
replicaCount: 2

# The namespaces to serve, which must exist. Empty means all, through a ClusterRole; otherwise the
# operator gets a Role in each.
watchNamespaces: []

# How long a leader that cannot reach the API server goes on renewing workers' leases. It is also
# how long a worker that vanishes together with the leader may keep its shards.
outageToleranceSeconds: 120

# A level, or a filter in the form of RUST_LOG, such as "info,elastic_cluster=debug".
logLevel: info

crds:
  # They upgrade with the release, and stay when it is uninstalled. Where there are several
  # releases, only one may install them.
  install: true

rbac:
  # Adds ElasticClusters to the built-in roles view, edit and admin, in all namespaces. Whoever may
  # create an ElasticCluster can create pods through it.
  aggregateToDefaultRoles: false

tls:
  # A Secret in the release's namespace with tls.crt, tls.key and ca.crt, valid for the name
  # elastic-cluster.<namespace>.svc. Without it the operator makes a CA of its own.
  existingSecret: ""

# There is no CPU limit, because a throttled operator answers heartbeats late.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
