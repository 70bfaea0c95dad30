# What before/jobset.yaml becomes: see docs/tasks/move-from-kubeflow.md. The command is unchanged.
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: sum
spec:
  maxWorkers: 3
  serviceName: sum
  rollout:
    maxSurge: 0 # so that a new template's pods do not share their names with the old
  tolerance:
    maxFailures: 4
  process:
    mode: PerRank
  template:
    spec:
      containers:
        - name: work
          image: busybox:1.37
          env:
            - {name: COORDINATOR, value: sum-0.sum}
            - {name: JOB_COMPLETION_INDEX, value: $(EC_WORKER_INDEX)}
          command:
            - sh
            - -c
            - |
              part=$(seq $((JOB_COMPLETION_INDEX + 1)) 3 100 | awk '{ sum += $1 } END { print sum }')
              : >/tmp/parts
              [ "$JOB_COMPLETION_INDEX" != 0 ] || nc -ll -p 7000 -e sh -c 'head -n 1 >>/tmp/parts' &
              until echo "$part" | nc "$COORDINATOR" 7000; do sleep 1; done
              echo "index $JOB_COMPLETION_INDEX has sent $part to $COORDINATOR"
              [ "$JOB_COMPLETION_INDEX" = 0 ] || exit 0
              until [ "$(wc -l </tmp/parts)" = 3 ]; do sleep 1; done
              awk '{ sum += $1 } END { print "the sum is", sum }' /tmp/parts
