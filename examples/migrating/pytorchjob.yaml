# What before/pytorchjob.yaml becomes: see docs/tasks/move-from-kubeflow.md. The template is unchanged.
#
# Name an image that has the packages of ../training/training.yaml, and train.py and check.py in its working directory.
apiVersion: elasticcluster.dev/v1
kind: ElasticCluster
metadata:
  name: digits
spec:
  maxWorkers: 2
  activeDeadlineSeconds: 3600
  tolerance:
    maxFailures: 4
  process:
    mode: PerRank
    launcher: true
    # Optional: keeps the job off a node on which a matrix product takes more than 2 s.
    check:
      command: [python, check.py, "2"]
  template:
    spec:
      containers:
        - name: pytorch
          image: your-training-image
          command:
            - sh
            - -c
            - >-
              torchrun --nnodes=$WORLD_SIZE --node_rank=$RANK --nproc_per_node=2
              --master_addr=$MASTER_ADDR --master_port=$MASTER_PORT train.py --passes 2
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
