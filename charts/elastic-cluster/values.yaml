# scripts/generate copies the comment above each value into docs/reference/chart.md.

image:
  # The operator's image. Template pods copy their agent from it too.
  repository: elastic-cluster
  # The image's tag.
  tag: dev
  # The image's pull policy, for the operator's pods and for template pods.
  pullPolicy: IfNotPresent

# Pull secrets for the operator's pods, as `[{name: ...}]`. Workers pull with those of their own pod
# template.
imagePullSecrets: []

# How many replicas of the operator run, spread over nodes where possible. One leads and the others
# stand by. With only one, a restart can outlast workers' leases.
replicaCount: 2

# The namespaces to serve, which must exist. With a list, the operator gets a Role in each. With
# none, it serves all namespaces through a ClusterRole.
watchNamespaces: []

# How long a leader that cannot reach the API server goes on renewing workers' leases. It is also
# how long a worker that vanishes together with the leader may keep its shards.
outageToleranceSeconds: 120

# A level, or a filter in the form of `RUST_LOG`, such as `info,elastic_cluster=debug`.
logLevel: info
# With `json`, the operator logs one object a line.
logFormat: text

crds:
  # Installs the CRDs, which upgrade with the release and stay when it is uninstalled. Where there
  # are several releases, only one may install them.
  install: true

rbac:
  # Adds ElasticClusters to the built-in roles `view`, `edit` and `admin`, in all namespaces. Whoever
  # may create an ElasticCluster can create pods through it.
  aggregateToDefaultRoles: false
  # Makes the ClusterRoles `elastic-cluster:<namespace>:observe` and `:operate` for people who use the
  # commands, and binds them to nobody. Both can read checkpoints, and the second can create pods.
  rolesForPeople: false
  # With `watchNamespaces`, lets the operator read Kueue's flavors and the priority classes, which it
  # needs for clusters that name a queue. Without `watchNamespaces` it always may.
  kueue: false

tls:
  # A Secret in the release's namespace with `tls.crt`, `tls.key` and `ca.crt`, valid for the name
  # `elastic-cluster.<namespace>.svc`. Without it the operator makes a CA of its own.
  existingSecret: ""
  # When the operator rotates its own CA, both CAs are trusted for this long before the new one signs,
  # and again after. It must be longer than a kubelet takes to refresh a ConfigMap in a pod.
  overlapSeconds: 3600

networkPolicy:
  # Limits who can reach the operator's pods. The replicas can always reach each other. Each list
  # below holds peers, as in a NetworkPolicy's `from`.
  enabled: false
  # Who may call the coordination API on port 8443, as a worker or a reader. Empty means every pod of
  # the watched namespaces. Workers with `hostNetwork` need an `ipBlock` of the nodes. A worker that
  # is left out loses its lease.
  workers: []
  # Who may read `/metrics` on port 8080. Empty means nobody.
  scrapers: []
  # Where the API server's service proxy calls port 8443 from: the control plane's addresses, or its
  # tunnel's pods. Without it the commands show no load.
  apiServer: []

monitoring:
  # The `job` label that the ServiceMonitor gives and the alerts select. Empty means
  # `<namespace>/elastic-cluster`, which keeps two releases apart.
  job: ""
  # The label that names an ElasticCluster in the series, the alerts and the dashboard. Choose another
  # if your Prometheus or Thanos uses `cluster` for the Kubernetes cluster.
  clusterLabel: cluster
  serviceMonitor:
    # Makes a ServiceMonitor, which needs the Prometheus operator.
    enabled: false
    # How often Prometheus scrapes each replica.
    interval: 15s
    # The labels by which your Prometheus selects ServiceMonitors.
    labels: {}
  alerts:
    # Makes a PrometheusRule, which needs the Prometheus operator.
    enabled: false
    # The labels by which your Prometheus selects PrometheusRules.
    labels: {}
    # Where your copy of the folder `docs/` can be read. Each alert's `runbook_url` begins with it.
    docsUrl: docs
  dashboard:
    # Makes a ConfigMap for Grafana's dashboard sidecar, with the label `grafana_dashboard: "1"`.
    enabled: false
    # More labels for that ConfigMap.
    labels: {}
    # Annotations for that ConfigMap.
    annotations: {}

# The operator's requests and limits. There is no CPU limit, because a throttled operator answers
# heartbeats late.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi

# Node labels that the operator's pods select, in addition to `kubernetes.io/os: linux`.
nodeSelector: {}
# Tolerations for the operator's pods.
tolerations: []
# Affinity for the operator's pods.
affinity: {}
# The PriorityClass of the operator's pods.
priorityClassName: ""
# Annotations for the operator's pods.
podAnnotations: {}
# More labels for the operator's pods. They cannot replace `app.kubernetes.io/name` or
# `app.kubernetes.io/instance`.
podLabels: {}
