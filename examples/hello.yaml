apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: hello
spec:
  maxWorkers: 4
  replicas: 2
  process: {mode: PerShard}    # one process for each shard
  shards: {count: 4}
  template:
    spec:
      containers:
        - name: work
          image: busybox:1.37
          command: [sh, -c, 'echo "hello from $EC_WORKER"; exec sleep 86400']
