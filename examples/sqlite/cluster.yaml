# A key-value store with one SQLite file for each shard, and no volume. From the repository's root:
#
#   elastic-cluster local examples/sqlite/cluster.yaml
#   curl -X PUT -d red localhost:8080/keys/apples    returns once two pods have it
#   curl localhost:8080/keys/apples
#
# Edit VERSION, drain a worker or kill its agent: every write that got 204 is still there.
# On Kubernetes it needs an image with these files, and then answers at store:8080.
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: store
spec:
  minWorkers: 2
  maxWorkers: 4
  replicas: 3
  stability:
    windowSeconds: 1
  process:
    mode: PerShard
    ready: Port
    state: {maxSize: 1Gi}
  shards:
    count: 3
    standbys: 1
    routing:
      port: 8080
  template:
    spec:
      containers:
        - name: work
          image: store
          command: [python3, examples/sqlite/store.py]
          env:
            - {name: PYTHONPATH, value: sdk/python/src}
            - {name: VERSION, value: "1"}
