# What before/statefulset.yaml becomes: see docs/tasks/move-from-a-statefulset.md. The template and the claims are unchanged.
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: store
spec:
  replicas: 2
  maxWorkers: 2
  serviceName: store
  process:
    mode: PerWorker
    onLeaseLoss: Continue # as under a StatefulSet, a member that cannot reach the operator runs on
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: store
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              ordinal=${HOSTNAME##*-}
              [ -s /data/id ] || cat /proc/sys/kernel/random/uuid >/data/id
              httpd -f -p 8080 -h /data &
              for peer in store-0 store-1; do
                until id=$(timeout 2 wget -qO- "http://$peer.store:8080/id"); do sleep 1; done
                echo "member $ordinal sees $peer with id $id"
              done
              touch /tmp/ready
              wait
          readinessProbe:
            exec: {command: [test, -e, /tmp/ready]}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
