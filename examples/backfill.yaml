# Eight days to load, four at a time. One fails at its first attempt, and goes on from its checkpoint on the other worker.
#
#   Without Kubernetes:  elastic-cluster local examples/backfill.yaml
#   With Kubernetes:     kubectl apply -f examples/backfill.yaml && kubectl wait ec/backfill --for=condition=Complete
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: backfill
spec:
  maxWorkers: 2
  process:
    mode: PerShard
  shards:
    names: ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04", "2024-01-05", "2024-01-06", "2024-01-07", "2024-01-08"]
    completion: OnSuccess
    maxAttempts: 3
    maxPerWorker: 2
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532 # remove on OpenShift
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: work
          image: busybox:1.37
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command:
            - sh
            - -c
            - |
              hour=$(cat "$EC_CHECKPOINT_FILE")
              echo "$EC_SHARD_NAME starts at hour ${hour:=0}"
              while [ "$hour" -lt 24 ]; do
                sleep 0.1
                hour=$((hour + 1))
                echo "$hour" >"$EC_CHECKPOINT_FILE"
                if [ "$EC_SHARD_NAME $hour" = "2024-01-03 12" ]; then exit 1; fi
              done
              echo "$EC_SHARD_NAME is loaded"
