# One process for each tenant. Add or remove a name, change a rate or end the pause: only that tenant's process notices.
#
#   Without Kubernetes:  elastic-cluster local examples/tenants.yaml   (then edit this file)
#   With Kubernetes:     kubectl apply -f examples/tenants.yaml        (then edit it, and apply it again)
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: tenants
spec:
  maxWorkers: 4
  replicas: 2
  process:
    mode: PerShard
  shards:
    names: [acme, globex, initech]
    env:
      acme:
        - {name: RATE, value: "10"}
    paused: [initech]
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
          env:
            - {name: RATE, value: "1"}
          command:
            - sh
            - -c
            - |
              offset=$(cat "$EC_CHECKPOINT_FILE")
              trap 'echo "$EC_SHARD_NAME stops at offset $offset"; exit' TERM
              echo "$EC_SHARD_NAME starts at offset ${offset:=0}, with $RATE a second"
              while true; do
                offset=$((offset + RATE))
                echo "$offset" >"$EC_CHECKPOINT_FILE"
                sleep 1 & wait
              done
