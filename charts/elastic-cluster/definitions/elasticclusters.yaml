# Generated from src/resource by scripts/generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: elasticclusters.elasticcluster.dev
spec:
  group: elasticcluster.dev
  names:
    kind: ElasticCluster
    plural: elasticclusters
    shortNames:
    - ec
    singular: elasticcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.worldSize
      name: Workers
      type: integer
    - jsonPath: .spec.minWorkers
      name: Min
      type: integer
    - jsonPath: .spec.maxWorkers
      name: Max
      type: integer
    - jsonPath: .status.epoch
      name: Epoch
      type: integer
    - jsonPath: .status.shards.active
      name: Shards
      type: integer
    - jsonPath: .status.coordinator.worker
      name: Coordinator
      type: string
    - jsonPath: .status.failures.consecutive
      name: Failures
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A group of pods that works as one, with ranks, shards and a line of succession,
          while pods come and go.
        properties:
          spec:
            description: >-
              The size of a group of workers, what they run, and how much failure the group
              tolerates.
            properties:
              activeDeadlineSeconds:
                description: |-
                  The cluster fails when it has been active this long, whatever tolerance.onExceeded says. The time starts again
                  after a suspension, a return to the queue or a restart. Defaults to no deadline.
                format: uint32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              allowedSizes:
                description: |-
                  The sizes at which the group may run. It takes the largest that fits, and the other workers wait as spares. A
                  size below minWorkers or above maxWorkers is never used. Defaults to any size.
                items:
                  format: uint32
                  maximum: 5000.0
                  minimum: 1.0
                  type: integer
                maxItems: 256
                minItems: 1
                type: array
              disruption:
                description: |-
                  The PodDisruptionBudget that the operator keeps for a cluster with shards and a template, unless another budget
                  selects its pods. The defaults apply also when this is absent.
                properties:
                  maxUnavailable:
                    default: 1
                    description: |-
                      How many pods, spares included, may be missing or unready after an eviction. A cluster with no more pods than
                      this gets no budget.
                    format: uint32
                    maximum: 5000.0
                    minimum: 1.0
                    type: integer
                  maxWaitSeconds:
                    default: 300
                    description: >-
                      When the budget has allowed no eviction for this long, it stops waiting for the
                      pods that are not ready.
                    format: uint32
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                type: object
              maxWorkers:
                description: The most workers that are active at once.
                format: uint32
                maximum: 5000.0
                minimum: 1.0
                type: integer
              minWorkers:
                description: |-
                  The fewest workers with which the group starts. Below it, PerRank stops its ranks and waits, and the other modes
                  go on with the workers that remain. Defaults to 1, or the wanted size under PerRank without allowedSizes.
                format: uint32
                maximum: 5000.0
                minimum: 1.0
                type: integer
              process:
                default:
                  failureGraceSeconds: 1
                  mode: PerWorker
                  stopGraceSeconds: 30
                description: What the agent runs in each pod, and how it stops it.
                properties:
                  check:
                    description: |-
                      A health check of the node, for template pods. The agent runs it in the work container before the pod joins, and
                      again after a failure that began in that pod. If it fails, the operator replaces the pod on another node.
                    properties:
                      command:
                        description: The program and its arguments. It must exit with 0 if the node is healthy.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                      timeoutSeconds:
                        default: 120
                        description: The check fails if it takes longer than this.
                        format: uint32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                    required:
                    - command
                    type: object
                  container:
                    description: >-
                      The container that does the work. With a template it must have a command.
                      Defaults to the first container.
                    maxLength: 63
                    minLength: 1
                    type: string
                  failureGraceSeconds:
                    default: 1
                    description: >-
                      How long a process has from SIGTERM to SIGKILL when it is stopped because of a
                      failure.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  launcher:
                    description: |-
                      Under PerRank, says that the command starts the pod's ranks itself, as torchrun does. It then runs once in each
                      pod, and RANK and WORLD_SIZE count pods. Defaults to false.
                    type: boolean
                  mode:
                    default: PerWorker
                    description: |-
                      PerWorker runs one long-lived copy of the command. PerRank runs perWorker copies and restarts them at each
                      epoch. PerShard runs one copy for each shard held. Immutable.
                    enum:
                    - PerWorker
                    - PerRank
                    - PerShard
                    type: string
                  onLeaseLoss:
                    description: |-
                      Whether a worker that cannot renew its lease stops its work (Stop) or goes on (Continue). With Continue, a shard
                      or the coordinator's role can have two holders. Defaults to Stop, or Continue under PerRank.
                    enum:
                    - Stop
                    - Continue
                    type: string
                  output:
                    description: |-
                      Where a pod runs several ranks or shards, Labelled marks each line of output with its rank or shard, and Raw
                      leaves the output as it is. Defaults to Labelled.
                    enum:
                    - Labelled
                    - Raw
                    type: string
                  perWorker:
                    description: Under PerRank, how many processes each pod runs. Defaults to 1.
                    format: uint32
                    maximum: 1024.0
                    minimum: 1.0
                    type: integer
                  preload:
                    description: |-
                      Under PerRank, the Python modules, such as torch, that a fork server imports ahead of time so that ranks start
                      warm.
                    items:
                      maxLength: 128
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$
                      type: string
                    maxItems: 32
                    type: array
                  progressTimeoutSeconds:
                    description: >-
                      A process that has reported a step fails if it reports no higher step for this
                      long. Defaults to no timeout.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  ready:
                    description: |-
                      When a process counts as running: as soon as it has Started, when its Port accepts connections, or when it has
                      Reported to its agent that it is ready. PerRank takes only Started. Defaults to Started.
                    enum:
                    - Started
                    - Port
                    - Reported
                    type: string
                  state:
                    description: |-
                      The volume that holds a template pod's state directories, their versions, and the copies that it keeps for other
                      pods. It needs shards or PerRank.
                    properties:
                      maxSize:
                        description: |-
                          The size of the volume, such as 10Gi. The agent refuses a version or a copy that would not fit. Defaults to no
                          limit.
                        maxLength: 16
                        pattern: ^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$
                        type: string
                      medium:
                        default: Disk
                        description: >-
                          Whether the volume is on the node's Disk or in Memory, where it counts against
                          the container's memory limit.
                        enum:
                        - Disk
                        - Memory
                        type: string
                    type: object
                  stopGraceSeconds:
                    default: 30
                    description: >-
                      How long a process has from SIGTERM to SIGKILL on a planned change, an eviction
                      or the end of the cluster.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                description: |-
                  With a template, how many workers to run. The operator clamps it to minWorkers and maxWorkers, except that 0
                  suspends the cluster. This is the field that kubectl scale sets, and an autoscaler needs it to be present.
                  Defaults to maxWorkers.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              rollout:
                description: How the operator replaces template pods when the template changes.
                properties:
                  maxSurge:
                    description: |-
                      How many new pods start before an old one stops, even above maxWorkers. With 0, old pods stop first, before
                      anything shows that a new one can run. Defaults to 1, or 0 with volumeClaimTemplates.
                    format: uint32
                    maximum: 5000.0
                    minimum: 0.0
                    type: integer
                  minReadySeconds:
                    default: 2
                    description: How long each new pod must run before an old one stops for it.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                type: object
              selector:
                description: |-
                  Selects pods that something else makes, such as a Deployment. Give this or template. The selector is immutable,
                  and so is the choice between the two.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          maxLength: 16
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    maxProperties: 64
                    type: object
                type: object
              serviceName:
                description: |-
                  With a template, gives each pod its worker's name as hostname, and makes WORKER.SERVICE resolve before the pod
                  is ready. The operator makes the headless Service unless one of this name exists.
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              shards:
                description: |-
                  Divides the work into shards, each with one holder at a time. PerShard needs it, PerWorker may have it, and PerRank
                  may not.
                properties:
                  balance:
                    default:
                      by: Count
                      cooldownSeconds: 60
                      cpuThresholdPercent: 80
                      latencyThresholdMilliseconds: 150
                      maxConcurrentMoves: 8
                      moveTimeoutSeconds: 60
                    description: When the operator moves shards between workers, and how fast.
                    properties:
                      by:
                        default: Count
                        description: |-
                          Count keeps the number of shards on each worker even. Load moves shards off a worker that is above either
                          threshold.
                        enum:
                        - Count
                        - Load
                        type: string
                      cooldownSeconds:
                        default: 60
                        description: |-
                          The time between rounds of balancing by load. A worker that missed a move's deadline is also passed over for
                          this long, and for 5 seconds at least.
                        format: uint32
                        maximum: 86400.0
                        minimum: 0.0
                        type: integer
                      cpuThresholdPercent:
                        default: 80
                        description: |-
                          The CPU threshold for Load, as a percentage of the work container's CPU limit, or else its request, or else one
                          core.
                        format: uint32
                        maximum: 10000.0
                        minimum: 1.0
                        type: integer
                      latencyThresholdMilliseconds:
                        default: 150
                        description: >-
                          The latency threshold for Load. It applies to the slowest of a worker's shards,
                          as the application reports it.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      maxConcurrentMoves:
                        default: 8
                        description: |-
                          How many running shards move at once. Shards that do not run, and those of a failed or terminating pod, do not
                          wait for a turn.
                        format: uint32
                        maximum: 16384.0
                        minimum: 1.0
                        type: integer
                      moveTimeoutSeconds:
                        default: 60
                        description: >-
                          How long the target of a move may take to prepare, and then again to have the
                          shard running.
                        format: uint32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                    type: object
                  checkpointIntervalSeconds:
                    default: 5
                    description: |-
                      The agent has a changed EC_CHECKPOINT_FILE stored within this time, which bounds the saves that a crash loses
                      while the operator can be reached.
                    format: uint32
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                  completion:
                    description: |-
                      With OnSuccess, a shard whose process exits with 0 is done for good, and the cluster ends once every shard has
                      succeeded or failed. With Never, such a process is started again. Immutable. Defaults to Never.
                    enum:
                    - Never
                    - OnSuccess
                    type: string
                  count:
                    description: |-
                      How many shards there are. A change needs resharding. Give this or names. The choice between the two is
                      immutable.
                    format: uint32
                    maximum: 16384.0
                    minimum: 1.0
                    type: integer
                  env:
                    additionalProperties:
                      items:
                        description: An environment variable.
                        properties:
                          name:
                            description: It must not begin with EC_.
                            maxLength: 253
                            not:
                              pattern: ^EC_
                            pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                            type: string
                          value:
                            description: "It is taken as it is: $(NAME) is not expanded."
                            maxLength: 32768
                            type: string
                        required:
                        - name
                        - value
                        type: object
                      maxItems: 64
                      type: array
                    description: |-
                      Under PerShard with names, the environment variables of single shards, by the shard's name. A change restarts
                      that shard alone.
                    maxProperties: 4096
                    type: object
                  key:
                    default: Hash
                    description: |-
                      How a key becomes a number, which modulo count is its shard. Hash takes the first 8 bytes of the key's SHA-256,
                      big-endian. Modulo takes the key as an integer. Snowflake shifts that integer right by 22 bits. Immutable.
                    enum:
                    - Hash
                    - Modulo
                    - Snowflake
                    type: string
                  maxAttempts:
                    description: |-
                      With completion OnSuccess, the operator gives a shard up after this many failed attempts. An eviction does not
                      count as one. Defaults to 3.
                    format: uint32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  maxPerWorker:
                    description: |-
                      The most shards that one worker holds. Shards that do not fit stay unowned. Defaults to no limit, or 1 with
                      completion OnSuccess.
                    format: uint32
                    maximum: 16384.0
                    minimum: 1.0
                    type: integer
                  names:
                    description: |-
                      Makes one shard for each of these DNS labels, none of which may be digits alone. Adding or removing a name
                      disturbs no other shard, and the operator keeps a removed shard's checkpoint for its return. A routing key is
                      then a shard's name.
                    items:
                      maxLength: 63
                      pattern: ^([a-z]|[0-9]+([a-z]|-+[a-z0-9]))([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-list-type: set
                  paused:
                    description: >-
                      The names or numbers of shards that are not to run. They keep their checkpoints
                      and their state.
                    items:
                      description: >-
                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                        This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    maxItems: 16384
                    type: array
                  resharding:
                    description: |-
                      What happens to the shards when count changes. Without it, a new count is refused. With Keep, existing shards
                      run on, new ones start empty, and removed ones stop and keep their checkpoints. With Split, the new count is a
                      multiple of the old, all shards stop, and shard n starts from the checkpoint of n modulo the old count. With
                      Reset, all shards stop and start empty. Reset applies only in the edit that sets it.
                    enum:
                    - Keep
                    - Split
                    - Reset
                    type: string
                  routing:
                    description: |-
                      Makes every agent forward HTTP requests to the process of the shard that they are for, behind a Service with the
                      cluster's name.
                    properties:
                      keyHeader:
                        description: |-
                          The name of a header whose value is the key. A request that has it goes to that key's shard, with its path
                          unchanged.
                        maxLength: 64
                        pattern: ^[A-Za-z0-9][-A-Za-z0-9_]*$
                        type: string
                      port:
                        description: The port of the agents and of the Service. A change replaces template pods.
                        format: uint16
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      protocol:
                        description: "What the process speaks: HTTP, which is version 1.1, or H2C, which gRPC needs. Defaults to HTTP."
                        enum:
                        - HTTP
                        - H2C
                        type: string
                    required:
                    - port
                    type: object
                  standbys:
                    description: |-
                      With 1, a second worker keeps each version of a shard's state directory, has the shard prepared, and gets it if
                      the holder fails. Defaults to 0.
                    format: uint32
                    maximum: 1.0
                    minimum: 0.0
                    type: integer
                  startPermits:
                    description: |-
                      Keeps shards within an outside limit on starts, such as Discord's on identifying. A process asks for a permit when
                      it needs one.
                    properties:
                      buckets:
                        default: 1
                        description: >-
                          How many buckets give permits independently. A shard's bucket is its number
                          modulo this.
                        format: uint32
                        maximum: 16384.0
                        minimum: 1.0
                        type: integer
                      dailyLimit:
                        description: The most permits in any 24 hours. Defaults to no limit.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      intervalSeconds:
                        default: 5
                        description: The least time between two permits of one bucket.
                        format: uint32
                        maximum: 3600.0
                        minimum: 1.0
                        type: integer
                      reserve:
                        default: 0
                        description: >-
                          When only this many of dailyLimit are left, balancing and rollouts pause, to
                          keep the rest for failures.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                    type: object
                type: object
              spares:
                description: |-
                  With a template, how many extra pods register and wait, so that one can take a lost worker's place at once.
                  Defaults to 0.
                format: uint32
                maximum: 5000.0
                minimum: 0.0
                type: integer
              stability:
                default:
                  maxWaitSeconds: 60
                  replacementWaitSeconds: 0
                  windowSeconds: 10
                description: >-
                  How long changes of size wait, so that running work is interrupted once for
                  many of them.
                properties:
                  maxWaitSeconds:
                    default: 60
                    description: The longest that a join or a resize waits for the window.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  replacementWaitSeconds:
                    default: 0
                    description: >-
                      How long the operator holds a lost worker's rank, shards and role for a
                      replacement.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  windowSeconds:
                    default: 10
                    description: >-
                      The operator applies joins and resizes together, once none has come for this
                      long.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                type: object
              succession:
                default: {}
                description: How the coordinator's role passes from one worker to the next.
                properties:
                  resumption:
                    description: |-
                      Original hands the role back to the first coordinator when its worker is admitted again. Never leaves it with
                      the successor. Defaults to Original, or Never under PerRank.
                    enum:
                    - Original
                    - Never
                    type: string
                type: object
              suspend:
                default: false
                description: |-
                  Stops all work and deletes template pods. Checkpoints and the global state are kept, and state directories are
                  lost.
                type: boolean
              template:
                description: |-
                  The pod template from which the operator makes each worker's pod, adding the agent to it. Of its metadata only
                  labels and annotations are used, and restartPolicy is always Never. Give this or selector.
                properties:
                  metadata:
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      creationTimestamp:
                        format: date-time
                        type: string
                      deletionGracePeriodSeconds:
                        format: int64
                        type: integer
                      deletionTimestamp:
                        format: date-time
                        type: string
                      finalizers:
                        items:
                          type: string
                        type: array
                      generateName:
                        type: string
                      generation:
                        format: int64
                        type: integer
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      managedFields:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            fieldsType:
                              type: string
                            fieldsV1:
                              type: object
                            manager:
                              type: string
                            operation:
                              type: string
                            subresource:
                              type: string
                            time:
                              format: date-time
                              type: string
                          type: object
                        type: array
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          properties:
                            apiVersion:
                              type: string
                            blockOwnerDeletion:
                              type: boolean
                            controller:
                              type: boolean
                            kind:
                              type: string
                            name:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                        type: array
                      resourceVersion:
                        type: string
                      selfLink:
                        type: string
                      uid:
                        type: string
                    type: object
                  spec:
                    properties:
                      activeDeadlineSeconds:
                        format: int64
                        type: integer
                      affinity:
                        properties:
                          nodeAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    preference:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                properties:
                                  nodeSelectorTerms:
                                    items:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    podAffinityTerm:
                                      properties:
                                        labelSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        namespaces:
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                items:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      automountServiceAccountToken:
                        type: boolean
                      containers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              maxLength: 63
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                      dnsConfig:
                        properties:
                          nameservers:
                            items:
                              type: string
                            type: array
                          options:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              type: object
                            type: array
                          searches:
                            items:
                              type: string
                            type: array
                        type: object
                      dnsPolicy:
                        type: string
                      enableServiceLinks:
                        type: boolean
                      ephemeralContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            targetContainerName:
                              type: string
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      hostAliases:
                        items:
                          properties:
                            hostnames:
                              items:
                                type: string
                              type: array
                            ip:
                              type: string
                          required:
                          - ip
                          type: object
                        type: array
                      hostIPC:
                        type: boolean
                      hostNetwork:
                        type: boolean
                      hostPID:
                        type: boolean
                      hostUsers:
                        type: boolean
                      hostname:
                        type: string
                      hostnameOverride:
                        type: string
                      imagePullSecrets:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      initContainers:
                        items:
                          properties:
                            args:
                              items:
                                type: string
                              type: array
                            command:
                              items:
                                type: string
                              type: array
                            env:
                              items:
                                properties:
                                  name:
                                    type: string
                                  value:
                                    type: string
                                  valueFrom:
                                    properties:
                                      configMapKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      fileKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          volumeName:
                                            type: string
                                        required:
                                        - key
                                        - path
                                        - volumeName
                                        type: object
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                      secretKeyRef:
                                        properties:
                                          key:
                                            type: string
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - key
                                        - name
                                        type: object
                                    type: object
                                required:
                                - name
                                type: object
                              type: array
                            envFrom:
                              items:
                                properties:
                                  configMapRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  prefix:
                                    type: string
                                  secretRef:
                                    properties:
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                type: object
                              type: array
                            image:
                              type: string
                            imagePullPolicy:
                              type: string
                            lifecycle:
                              properties:
                                postStart:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                preStop:
                                  properties:
                                    exec:
                                      properties:
                                        command:
                                          items:
                                            type: string
                                          type: array
                                      type: object
                                    httpGet:
                                      properties:
                                        host:
                                          type: string
                                        httpHeaders:
                                          items:
                                            properties:
                                              name:
                                                type: string
                                              value:
                                                type: string
                                            required:
                                            - name
                                            - value
                                            type: object
                                          type: array
                                        path:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                        scheme:
                                          type: string
                                      required:
                                      - port
                                      type: object
                                    sleep:
                                      properties:
                                        seconds:
                                          format: int64
                                          type: integer
                                      required:
                                      - seconds
                                      type: object
                                    tcpSocket:
                                      properties:
                                        host:
                                          type: string
                                        port:
                                          x-kubernetes-int-or-string: true
                                      required:
                                      - port
                                      type: object
                                  type: object
                                stopSignal:
                                  type: string
                              type: object
                            livenessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            name:
                              type: string
                            ports:
                              items:
                                properties:
                                  containerPort:
                                    format: int32
                                    type: integer
                                  hostIP:
                                    type: string
                                  hostPort:
                                    format: int32
                                    type: integer
                                  name:
                                    type: string
                                  protocol:
                                    type: string
                                required:
                                - containerPort
                                type: object
                              type: array
                            readinessProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            resizePolicy:
                              items:
                                properties:
                                  resourceName:
                                    type: string
                                  restartPolicy:
                                    type: string
                                required:
                                - resourceName
                                - restartPolicy
                                type: object
                              type: array
                            resources:
                              properties:
                                claims:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      request:
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  type: array
                                limits:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: object
                              type: object
                            restartPolicy:
                              type: string
                            restartPolicyRules:
                              items:
                                properties:
                                  action:
                                    type: string
                                  exitCodes:
                                    properties:
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          format: int32
                                          type: integer
                                        type: array
                                    required:
                                    - operator
                                    type: object
                                required:
                                - action
                                type: object
                              type: array
                            securityContext:
                              properties:
                                allowPrivilegeEscalation:
                                  type: boolean
                                appArmorProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                capabilities:
                                  properties:
                                    add:
                                      items:
                                        type: string
                                      type: array
                                    drop:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                privileged:
                                  type: boolean
                                procMount:
                                  type: string
                                readOnlyRootFilesystem:
                                  type: boolean
                                runAsGroup:
                                  format: int64
                                  type: integer
                                runAsNonRoot:
                                  type: boolean
                                runAsUser:
                                  format: int64
                                  type: integer
                                seLinuxOptions:
                                  properties:
                                    level:
                                      type: string
                                    role:
                                      type: string
                                    type:
                                      type: string
                                    user:
                                      type: string
                                  type: object
                                seccompProfile:
                                  properties:
                                    localhostProfile:
                                      type: string
                                    type:
                                      type: string
                                  required:
                                  - type
                                  type: object
                                windowsOptions:
                                  properties:
                                    gmsaCredentialSpec:
                                      type: string
                                    gmsaCredentialSpecName:
                                      type: string
                                    hostProcess:
                                      type: boolean
                                    runAsUserName:
                                      type: string
                                  type: object
                              type: object
                            startupProbe:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                failureThreshold:
                                  format: int32
                                  type: integer
                                grpc:
                                  properties:
                                    port:
                                      format: int32
                                      type: integer
                                    service:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                initialDelaySeconds:
                                  format: int32
                                  type: integer
                                periodSeconds:
                                  format: int32
                                  type: integer
                                successThreshold:
                                  format: int32
                                  type: integer
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                                terminationGracePeriodSeconds:
                                  format: int64
                                  type: integer
                                timeoutSeconds:
                                  format: int32
                                  type: integer
                              type: object
                            stdin:
                              type: boolean
                            stdinOnce:
                              type: boolean
                            terminationMessagePath:
                              type: string
                            terminationMessagePolicy:
                              type: string
                            tty:
                              type: boolean
                            volumeDevices:
                              items:
                                properties:
                                  devicePath:
                                    type: string
                                  name:
                                    type: string
                                required:
                                - devicePath
                                - name
                                type: object
                              type: array
                            volumeMounts:
                              items:
                                properties:
                                  mountPath:
                                    type: string
                                  mountPropagation:
                                    type: string
                                  name:
                                    type: string
                                  readOnly:
                                    type: boolean
                                  recursiveReadOnly:
                                    type: string
                                  subPath:
                                    type: string
                                  subPathExpr:
                                    type: string
                                required:
                                - mountPath
                                - name
                                type: object
                              type: array
                            workingDir:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      nodeName:
                        type: string
                      nodeSelector:
                        additionalProperties:
                          type: string
                        type: object
                      os:
                        properties:
                          name:
                            type: string
                        required:
                        - name
                        type: object
                      overhead:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        type: object
                      preemptionPolicy:
                        type: string
                      priority:
                        format: int32
                        type: integer
                      priorityClassName:
                        type: string
                      readinessGates:
                        items:
                          properties:
                            conditionType:
                              type: string
                          required:
                          - conditionType
                          type: object
                        type: array
                      resourceClaims:
                        items:
                          properties:
                            name:
                              type: string
                            resourceClaimName:
                              type: string
                            resourceClaimTemplateName:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      runtimeClassName:
                        type: string
                      schedulerName:
                        type: string
                      schedulingGates:
                        items:
                          properties:
                            name:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      securityContext:
                        properties:
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          fsGroup:
                            format: int64
                            type: integer
                          fsGroupChangePolicy:
                            type: string
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxChangePolicy:
                            type: string
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          supplementalGroups:
                            items:
                              format: int64
                              type: integer
                            type: array
                          supplementalGroupsPolicy:
                            type: string
                          sysctls:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      serviceAccount:
                        type: string
                      serviceAccountName:
                        type: string
                      setHostnameAsFQDN:
                        type: boolean
                      shareProcessNamespace:
                        type: boolean
                      subdomain:
                        type: string
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      tolerations:
                        items:
                          properties:
                            effect:
                              type: string
                            key:
                              type: string
                            operator:
                              type: string
                            tolerationSeconds:
                              format: int64
                              type: integer
                            value:
                              type: string
                          type: object
                        type: array
                      topologySpreadConstraints:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            maxSkew:
                              format: int32
                              type: integer
                            minDomains:
                              format: int32
                              type: integer
                            nodeAffinityPolicy:
                              type: string
                            nodeTaintsPolicy:
                              type: string
                            topologyKey:
                              type: string
                            whenUnsatisfiable:
                              type: string
                          required:
                          - maxSkew
                          - topologyKey
                          - whenUnsatisfiable
                          type: object
                        type: array
                      volumes:
                        items:
                          properties:
                            awsElasticBlockStore:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            azureDisk:
                              properties:
                                cachingMode:
                                  type: string
                                diskName:
                                  type: string
                                diskURI:
                                  type: string
                                fsType:
                                  type: string
                                kind:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - diskName
                              - diskURI
                              type: object
                            azureFile:
                              properties:
                                readOnly:
                                  type: boolean
                                secretName:
                                  type: string
                                shareName:
                                  type: string
                              required:
                              - secretName
                              - shareName
                              type: object
                            cephfs:
                              properties:
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretFile:
                                  type: string
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - monitors
                              type: object
                            cinder:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            configMap:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            csi:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                nodePublishSecretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                readOnly:
                                  type: boolean
                                volumeAttributes:
                                  additionalProperties:
                                    type: string
                                  type: object
                              required:
                              - driver
                              type: object
                            downwardAPI:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      fieldRef:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldPath:
                                            type: string
                                        required:
                                        - fieldPath
                                        type: object
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                      resourceFieldRef:
                                        properties:
                                          containerName:
                                            type: string
                                          divisor:
                                            x-kubernetes-int-or-string: true
                                          resource:
                                            type: string
                                        required:
                                        - resource
                                        type: object
                                    required:
                                    - path
                                    type: object
                                  type: array
                              type: object
                            emptyDir:
                              properties:
                                medium:
                                  type: string
                                sizeLimit:
                                  x-kubernetes-int-or-string: true
                              type: object
                            ephemeral:
                              properties:
                                volumeClaimTemplate:
                                  properties:
                                    metadata:
                                      properties:
                                        annotations:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        creationTimestamp:
                                          format: date-time
                                          type: string
                                        deletionGracePeriodSeconds:
                                          format: int64
                                          type: integer
                                        deletionTimestamp:
                                          format: date-time
                                          type: string
                                        finalizers:
                                          items:
                                            type: string
                                          type: array
                                        generateName:
                                          type: string
                                        generation:
                                          format: int64
                                          type: integer
                                        labels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                        managedFields:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              fieldsType:
                                                type: string
                                              fieldsV1:
                                                type: object
                                              manager:
                                                type: string
                                              operation:
                                                type: string
                                              subresource:
                                                type: string
                                              time:
                                                format: date-time
                                                type: string
                                            type: object
                                          type: array
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                        ownerReferences:
                                          items:
                                            properties:
                                              apiVersion:
                                                type: string
                                              blockOwnerDeletion:
                                                type: boolean
                                              controller:
                                                type: boolean
                                              kind:
                                                type: string
                                              name:
                                                type: string
                                              uid:
                                                type: string
                                            required:
                                            - apiVersion
                                            - kind
                                            - name
                                            - uid
                                            type: object
                                          type: array
                                        resourceVersion:
                                          type: string
                                        selfLink:
                                          type: string
                                        uid:
                                          type: string
                                      type: object
                                    spec:
                                      properties:
                                        accessModes:
                                          items:
                                            type: string
                                          type: array
                                        dataSource:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        dataSourceRef:
                                          properties:
                                            apiGroup:
                                              type: string
                                            kind:
                                              type: string
                                            name:
                                              type: string
                                            namespace:
                                              type: string
                                          required:
                                          - kind
                                          - name
                                          type: object
                                        resources:
                                          properties:
                                            limits:
                                              additionalProperties:
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                            requests:
                                              additionalProperties:
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: object
                                          type: object
                                        selector:
                                          properties:
                                            matchExpressions:
                                              items:
                                                properties:
                                                  key:
                                                    type: string
                                                  operator:
                                                    type: string
                                                  values:
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              type: object
                                          type: object
                                        storageClassName:
                                          type: string
                                        volumeAttributesClassName:
                                          type: string
                                        volumeMode:
                                          type: string
                                        volumeName:
                                          type: string
                                      type: object
                                  required:
                                  - spec
                                  type: object
                              type: object
                            fc:
                              properties:
                                fsType:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                readOnly:
                                  type: boolean
                                targetWWNs:
                                  items:
                                    type: string
                                  type: array
                                wwids:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            flexVolume:
                              properties:
                                driver:
                                  type: string
                                fsType:
                                  type: string
                                options:
                                  additionalProperties:
                                    type: string
                                  type: object
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                              required:
                              - driver
                              type: object
                            flocker:
                              properties:
                                datasetName:
                                  type: string
                                datasetUUID:
                                  type: string
                              type: object
                            gcePersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                partition:
                                  format: int32
                                  type: integer
                                pdName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - pdName
                              type: object
                            gitRepo:
                              properties:
                                directory:
                                  type: string
                                repository:
                                  type: string
                                revision:
                                  type: string
                              required:
                              - repository
                              type: object
                            glusterfs:
                              properties:
                                endpoints:
                                  type: string
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - endpoints
                              - path
                              type: object
                            hostPath:
                              properties:
                                path:
                                  type: string
                                type:
                                  type: string
                              required:
                              - path
                              type: object
                            image:
                              properties:
                                pullPolicy:
                                  type: string
                                reference:
                                  type: string
                              type: object
                            iscsi:
                              properties:
                                chapAuthDiscovery:
                                  type: boolean
                                chapAuthSession:
                                  type: boolean
                                fsType:
                                  type: string
                                initiatorName:
                                  type: string
                                iqn:
                                  type: string
                                iscsiInterface:
                                  type: string
                                lun:
                                  format: int32
                                  type: integer
                                portals:
                                  items:
                                    type: string
                                  type: array
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                targetPortal:
                                  type: string
                              required:
                              - iqn
                              - lun
                              - targetPortal
                              type: object
                            name:
                              type: string
                            nfs:
                              properties:
                                path:
                                  type: string
                                readOnly:
                                  type: boolean
                                server:
                                  type: string
                              required:
                              - path
                              - server
                              type: object
                            persistentVolumeClaim:
                              properties:
                                claimName:
                                  type: string
                                readOnly:
                                  type: boolean
                              required:
                              - claimName
                              type: object
                            photonPersistentDisk:
                              properties:
                                fsType:
                                  type: string
                                pdID:
                                  type: string
                              required:
                              - pdID
                              type: object
                            portworxVolume:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                volumeID:
                                  type: string
                              required:
                              - volumeID
                              type: object
                            projected:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                sources:
                                  items:
                                    properties:
                                      clusterTrustBundle:
                                        properties:
                                          labelSelector:
                                            properties:
                                              matchExpressions:
                                                items:
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                    values:
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                type: object
                                            type: object
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                          path:
                                            type: string
                                          signerName:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                      configMap:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      downwardAPI:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                fieldRef:
                                                  properties:
                                                    apiVersion:
                                                      type: string
                                                    fieldPath:
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                                resourceFieldRef:
                                                  properties:
                                                    containerName:
                                                      type: string
                                                    divisor:
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                              required:
                                              - path
                                              type: object
                                            type: array
                                        type: object
                                      podCertificate:
                                        properties:
                                          certificateChainPath:
                                            type: string
                                          credentialBundlePath:
                                            type: string
                                          keyPath:
                                            type: string
                                          keyType:
                                            type: string
                                          maxExpirationSeconds:
                                            format: int32
                                            type: integer
                                          signerName:
                                            type: string
                                        required:
                                        - keyType
                                        - signerName
                                        type: object
                                      secret:
                                        properties:
                                          items:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                mode:
                                                  format: int32
                                                  type: integer
                                                path:
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              type: object
                                            type: array
                                          name:
                                            type: string
                                          optional:
                                            type: boolean
                                        required:
                                        - name
                                        type: object
                                      serviceAccountToken:
                                        properties:
                                          audience:
                                            type: string
                                          expirationSeconds:
                                            format: int64
                                            type: integer
                                          path:
                                            type: string
                                        required:
                                        - path
                                        type: object
                                    type: object
                                  type: array
                              type: object
                            quobyte:
                              properties:
                                group:
                                  type: string
                                readOnly:
                                  type: boolean
                                registry:
                                  type: string
                                tenant:
                                  type: string
                                user:
                                  type: string
                                volume:
                                  type: string
                              required:
                              - registry
                              - volume
                              type: object
                            rbd:
                              properties:
                                fsType:
                                  type: string
                                image:
                                  type: string
                                keyring:
                                  type: string
                                monitors:
                                  items:
                                    type: string
                                  type: array
                                pool:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                user:
                                  type: string
                              required:
                              - image
                              - monitors
                              type: object
                            scaleIO:
                              properties:
                                fsType:
                                  type: string
                                gateway:
                                  type: string
                                protectionDomain:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                sslEnabled:
                                  type: boolean
                                storageMode:
                                  type: string
                                storagePool:
                                  type: string
                                system:
                                  type: string
                                volumeName:
                                  type: string
                              required:
                              - gateway
                              - secretRef
                              - system
                              type: object
                            secret:
                              properties:
                                defaultMode:
                                  format: int32
                                  type: integer
                                items:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      mode:
                                        format: int32
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    type: object
                                  type: array
                                optional:
                                  type: boolean
                                secretName:
                                  type: string
                              type: object
                            storageos:
                              properties:
                                fsType:
                                  type: string
                                readOnly:
                                  type: boolean
                                secretRef:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                volumeName:
                                  type: string
                                volumeNamespace:
                                  type: string
                              type: object
                            vsphereVolume:
                              properties:
                                fsType:
                                  type: string
                                storagePolicyID:
                                  type: string
                                storagePolicyName:
                                  type: string
                                volumePath:
                                  type: string
                              required:
                              - volumePath
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                    required:
                    - containers
                    type: object
                type: object
              tolerance:
                default:
                  failurePercentage: 100
                  heartbeatTimeoutSeconds: 10
                  maxConsecutiveFailures: 5
                  resetAfterSeconds: 60
                  startTimeoutSeconds: 1800
                description: |-
                  How much failure the cluster tolerates. Evictions, preemptions, deletions and the operator's own outages do not
                  count.
                properties:
                  belowMinTimeoutSeconds:
                    description: |-
                      Tolerance is exceeded when a cluster that has reached minWorkers stays below it this long. Defaults to no
                      timeout.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  failurePercentage:
                    default: 100
                    description: |-
                      Tolerance is exceeded when more than this percentage of maxWorkers, rounded up, have failed since the count was
                      reset. Each worker counts once.
                    format: uint32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  fatalExitCodes:
                    description: Tolerance is exceeded at once when a process fails with one of these exit codes.
                    items:
                      format: int32
                      maximum: 255.0
                      minimum: 1.0
                      type: integer
                    maxItems: 255
                    type: array
                  finishTimeoutSeconds:
                    description: |-
                      Under PerRank, it is a failure if some ranks still run this long after another worker's ranks have finished.
                      Defaults to no timeout.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  heartbeatTimeoutSeconds:
                    default: 10
                    description: >-
                      A worker fails when it has been silent this long. This is also the length of
                      its lease.
                    format: uint32
                    maximum: 300.0
                    minimum: 2.0
                    type: integer
                  maxConsecutiveFailures:
                    default: 5
                    description: >-
                      Tolerance is exceeded when this many incidents have been counted since
                      resetAfterSeconds last reset the count.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  maxFailures:
                    description: |-
                      Tolerance is exceeded when this many incidents have been counted since the cluster was created or restarted.
                      Defaults to no limit.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  onExceeded:
                    description: |-
                      What happens when tolerance is exceeded. Degrade sets the Degraded condition and goes on with back-off, and Fail
                      ends the cluster. Defaults to Degrade, or Fail under PerRank.
                    enum:
                    - Degrade
                    - Fail
                    type: string
                  resetAfterSeconds:
                    default: 60
                    description: |-
                      The operator resets the count of consecutive failures after this long at minWorkers or more with no new
                      incident. Ranks that report steps must first pass their best step.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  startTimeoutSeconds:
                    default: 1800
                    description: |-
                      The operator replaces a template pod that has not registered this long after it was scheduled, which includes
                      its image pull, its init containers and its check. It also moves a shard that does not run this long after its
                      grant.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
              ttlSecondsAfterFinished:
                description: |-
                  The operator deletes this resource, with its pods and its ledger, this long after it has succeeded or failed.
                  Defaults to never.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              volumeClaimTemplates:
                description: |-
                  With a template and no spares, the volume claims that each worker gets. They are named CLAIM-WORKER, as in a
                  StatefulSet, and are never deleted. Such a worker has one pod at a time, and its shards wait for it during a
                  planned replacement.
                items:
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    metadata:
                      properties:
                        annotations:
                          additionalProperties:
                            type: string
                          type: object
                        creationTimestamp:
                          format: date-time
                          type: string
                        deletionGracePeriodSeconds:
                          format: int64
                          type: integer
                        deletionTimestamp:
                          format: date-time
                          type: string
                        finalizers:
                          items:
                            type: string
                          type: array
                        generateName:
                          type: string
                        generation:
                          format: int64
                          type: integer
                        labels:
                          additionalProperties:
                            type: string
                          type: object
                        managedFields:
                          items:
                            properties:
                              apiVersion:
                                type: string
                              fieldsType:
                                type: string
                              fieldsV1:
                                type: object
                              manager:
                                type: string
                              operation:
                                type: string
                              subresource:
                                type: string
                              time:
                                format: date-time
                                type: string
                            type: object
                          type: array
                        name:
                          type: string
                        namespace:
                          type: string
                        ownerReferences:
                          items:
                            properties:
                              apiVersion:
                                type: string
                              blockOwnerDeletion:
                                type: boolean
                              controller:
                                type: boolean
                              kind:
                                type: string
                              name:
                                type: string
                              uid:
                                type: string
                            required:
                            - apiVersion
                            - kind
                            - name
                            - uid
                            type: object
                          type: array
                        resourceVersion:
                          type: string
                        selfLink:
                          type: string
                        uid:
                          type: string
                      type: object
                    spec:
                      properties:
                        accessModes:
                          items:
                            type: string
                          type: array
                        dataSource:
                          properties:
                            apiGroup:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        dataSourceRef:
                          properties:
                            apiGroup:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        resources:
                          properties:
                            limits:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              type: object
                          type: object
                        selector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        storageClassName:
                          type: string
                        volumeAttributesClassName:
                          type: string
                        volumeMode:
                          type: string
                        volumeName:
                          type: string
                      type: object
                    status:
                      properties:
                        accessModes:
                          items:
                            type: string
                          type: array
                        allocatedResourceStatuses:
                          additionalProperties:
                            type: string
                          type: object
                        allocatedResources:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        capacity:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          type: object
                        conditions:
                          items:
                            properties:
                              lastProbeTime:
                                format: date-time
                                type: string
                              lastTransitionTime:
                                format: date-time
                                type: string
                              message:
                                type: string
                              reason:
                                type: string
                              status:
                                type: string
                              type:
                                type: string
                            required:
                            - status
                            - type
                            type: object
                          type: array
                        currentVolumeAttributesClassName:
                          type: string
                        modifyVolumeStatus:
                          properties:
                            status:
                              type: string
                            targetVolumeAttributesClassName:
                              type: string
                          required:
                          - status
                          type: object
                        phase:
                          type: string
                      type: object
                  required:
                  - metadata
                  type: object
                maxItems: 16
                type: array
            required:
            - maxWorkers
            type: object
            x-kubernetes-validations:
            - fieldPath: .minWorkers
              message: minWorkers must not be above maxWorkers
              rule: "!has(self.minWorkers) || self.minWorkers <= self.maxWorkers"
            - fieldPath: .template
              message: give exactly one of template and selector
              rule: has(self.template) != has(self.selector)
            - fieldPath: .template
              message: the choice of template or selector is immutable
              rule: has(self.template) == has(oldSelf.template)
            - fieldPath: .template
              message: template.spec.containers must not be empty
              rule: "!has(self.template) || has(self.template.spec) && size(self.template.spec.containers) > 0"
            - fieldPath: .template
              message: "the first container needs a command, which the agent runs. To find the image's own, run: docker image inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' IMAGE"
              rule: "!has(self.template) || !has(self.template.spec) || has(self.process.container) || size(self.template.spec.containers) == 0 || has(self.template.spec.containers[0].command) && size(self.template.spec.containers[0].command) > 0"
            - fieldPath: .process.container
              message: "process.container must name a container of the template that has a command. To find the image's own, run: docker image inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' IMAGE"
              rule: "!has(self.template) || !has(self.template.spec) || !has(self.process.container) || self.template.spec.containers.exists(c, c.name == self.process.container && has(c.command) && size(c.command) > 0)"
            - fieldPath: .selector
              message: selector must not be empty
              rule: "!has(self.selector) || has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 || has(self.selector.matchExpressions) && size(self.selector.matchExpressions) > 0"
            - fieldPath: .selector
              message: >-
                selector.matchExpressions takes In or NotIn with values, or Exists or
                DoesNotExist without
              rule: "!has(self.selector) || !has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator in ['In', 'NotIn'] : e.operator in ['Exists', 'DoesNotExist'])"
            - fieldPath: .selector
              message: selector is immutable
              rule: "!has(self.selector) || !has(oldSelf.selector) || self.selector == oldSelf.selector"
            - fieldPath: .replicas
              message: "replicas needs a template: scale what makes the pods"
              rule: "!has(self.replicas) || has(self.template)"
            - fieldPath: .spares
              message: spares needs a template
              rule: "!has(self.spares) || self.spares == 0 || has(self.template)"
            - fieldPath: .spares
              message: spares and maxWorkers together must not be above 5000
              rule: "!has(self.spares) || self.spares + self.maxWorkers <= 5000"
            - fieldPath: .rollout
              message: rollout needs a template
              rule: "!has(self.rollout) || has(self.template)"
            - fieldPath: .serviceName
              message: serviceName needs a template
              rule: "!has(self.serviceName) || has(self.template)"
            - fieldPath: .volumeClaimTemplates
              message: >-
                volumeClaimTemplates needs a template, and no spares, which would lack the
                volumes of the worker they replace
              rule: "!has(self.volumeClaimTemplates) || size(self.volumeClaimTemplates) == 0 || has(self.template) && (!has(self.spares) || self.spares == 0)"
            - fieldPath: .volumeClaimTemplates
              message: each of volumeClaimTemplates needs a metadata.name and a spec
              rule: "!has(self.volumeClaimTemplates) || self.volumeClaimTemplates.all(c, has(c.metadata) && has(c.metadata.name) && has(c.spec))"
            - fieldPath: .rollout.maxSurge
              message: >-
                with volumeClaimTemplates a worker has one pod at a time, so rollout.maxSurge
                must be 0
              rule: "!has(self.volumeClaimTemplates) || size(self.volumeClaimTemplates) == 0 || !has(self.rollout) || !has(self.rollout.maxSurge) || self.rollout.maxSurge == 0"
            - fieldPath: .process.check
              message: process.check needs a template
              rule: "!has(self.process.check) || has(self.template)"
            - fieldPath: .process.state
              message: process.state needs a template, and shards or mode PerRank
              rule: "!has(self.process.state) || has(self.template) && (self.process.mode == 'PerRank' || has(self.shards))"
            - fieldPath: .process.launcher
              message: process.launcher is only for mode PerRank
              rule: "!has(self.process.launcher) || !self.process.launcher || self.process.mode == 'PerRank'"
            - fieldPath: .tolerance.finishTimeoutSeconds
              message: tolerance.finishTimeoutSeconds is only for mode PerRank
              rule: "!has(self.tolerance.finishTimeoutSeconds) || self.process.mode == 'PerRank'"
            - fieldPath: .disruption
              message: disruption needs a template and shards
              rule: "!has(self.disruption) || has(self.template) && has(self.shards)"
            - fieldPath: .allowedSizes
              message: allowedSizes must have a size from minWorkers to maxWorkers
              rule: "!has(self.allowedSizes) || self.allowedSizes.exists(n, (!has(self.minWorkers) || n >= self.minWorkers) && n <= self.maxWorkers)"
            - fieldPath: .process.preload
              message: process.preload is only for mode PerRank
              rule: "!has(self.process.preload) || size(self.process.preload) == 0 || self.process.mode == 'PerRank'"
            - fieldPath: .process.mode
              message: process.mode is immutable
              rule: self.process.mode == oldSelf.process.mode
            - fieldPath: .process.perWorker
              message: process.perWorker is only for mode PerRank
              rule: "!has(self.process.perWorker) || self.process.mode == 'PerRank'"
            - fieldPath: .process.ready
              message: process.ready is not for mode PerRank
              rule: "!has(self.process.ready) || self.process.ready == 'Started' || self.process.mode != 'PerRank'"
            - fieldPath: .shards.startPermits.reserve
              message: shards.startPermits.reserve needs a dailyLimit above it
              rule: "!has(self.shards) || !has(self.shards.startPermits) || self.shards.startPermits.reserve == 0 || has(self.shards.startPermits.dailyLimit) && self.shards.startPermits.reserve < self.shards.startPermits.dailyLimit"
            - fieldPath: .shards.routing
              message: shards.routing needs a selector of matchLabels alone, as a Service has no other
              rule: "!has(self.shards) || !has(self.shards.routing) || !has(self.selector) || !has(self.selector.matchExpressions) || size(self.selector.matchExpressions) == 0"
            - fieldPath: .shards
              message: mode PerShard needs shards
              rule: has(self.shards) || self.process.mode != 'PerShard'
            - fieldPath: .shards
              message: mode PerRank takes no shards
              rule: "!has(self.shards) || self.process.mode != 'PerRank'"
            - fieldPath: .shards
              message: give exactly one of shards.count and shards.names
              rule: "!has(self.shards) || has(self.shards.count) != has(self.shards.names)"
            - fieldPath: .shards
              message: the choice of shards.count or shards.names is immutable
              rule: "!has(oldSelf.shards) || has(oldSelf.shards.names) == (has(self.shards) && has(self.shards.names))"
            - fieldPath: .shards.names
              message: >-
                with shards.names a key is a name, so shards.key and shards.resharding do not
                apply
              rule: "!has(self.shards) || !has(self.shards.names) || !has(self.shards.resharding) && self.shards.key == 'Hash'"
            - fieldPath: .shards.env
              message: shards.env needs shards.names, and mode PerShard
              rule: "!has(self.shards) || !has(self.shards.env) || size(self.shards.env) == 0 || has(self.shards.names) && self.process.mode == 'PerShard'"
            - fieldPath: .shards.completion
              message: shards.completion is immutable
              rule: "!has(self.shards) || !has(oldSelf.shards) || (has(self.shards.completion) && self.shards.completion == 'OnSuccess') == (has(oldSelf.shards.completion) && oldSelf.shards.completion == 'OnSuccess')"
            - fieldPath: .shards.maxAttempts
              message: shards.maxAttempts needs shards.completion OnSuccess
              rule: "!has(self.shards) || !has(self.shards.maxAttempts) || has(self.shards.completion) && self.shards.completion == 'OnSuccess'"
            - fieldPath: .shards.standbys
              message: with shards.standbys, shards.count must not be above 4096
              rule: "!has(self.shards) || !has(self.shards.standbys) || self.shards.standbys == 0 || !has(self.shards.count) || self.shards.count <= 4096"
            - fieldPath: .shards.key
              message: shards.key is immutable
              rule: "!has(self.shards) || !has(oldSelf.shards) || self.shards.key == oldSelf.shards.key"
            - fieldPath: .shards.count
              message: "a new shards.count needs shards.resharding, which says what becomes of the checkpoints: Keep, Split or Reset"
              rule: "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) || self.shards.count == oldSelf.shards.count || has(self.shards.resharding)"
            - fieldPath: .shards.count
              message: >-
                with shards.resharding Split, a new shards.count must be a multiple of the old
                one
              rule: "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) || !has(self.shards.resharding) || self.shards.resharding != 'Split' || self.shards.count % oldSelf.shards.count == 0"
            - fieldPath: .shards.count
              message: "shards.resharding Reset counts only in the edit that sets it: remove it, then set it with the new count"
              rule: "!has(self.shards) || !has(oldSelf.shards) || !has(self.shards.count) || !has(oldSelf.shards.count) || self.shards.count == oldSelf.shards.count || !has(self.shards.resharding) || self.shards.resharding != 'Reset' || !has(oldSelf.shards.resharding) || oldSelf.shards.resharding != 'Reset'"
            - fieldPath: .shards
              message: "removing shards stops them all and keeps their checkpoints: set shards.resharding to Keep first"
              rule: >-
                has(self.shards) || !has(oldSelf.shards) || has(oldSelf.shards.names) ||
                has(oldSelf.shards.resharding) && oldSelf.shards.resharding == 'Keep'
          status:
            default:
              observedGeneration: 0
            description: The state of the cluster, as the operator last stored it.
            properties:
              acknowledged:
                description: The last requests by annotation that the operator has taken up.
                properties:
                  directive:
                    description: The answer to the annotation elasticcluster.dev/directive.
                    properties:
                      id:
                        description: The directive's id.
                        type: string
                      refusal:
                        description: Why nothing was done. Absent if it was begun.
                        type: string
                    required:
                    - id
                    type: object
                  restart:
                    description: >-
                      The last value of the annotation elasticcluster.dev/restart that the operator
                      has acted on.
                    type: string
                type: object
              avoidedNodes:
                description: >-
                  The nodes on which no new pod is started, since work failed there and not
                  elsewhere.
                items:
                  description: A node on which no new pod is started.
                  properties:
                    name:
                      description: The node's name.
                      type: string
                    reason:
                      description: What went wrong there.
                      type: string
                    until:
                      description: When it is used again.
                      format: date-time
                      type: string
                  required:
                  - name
                  - reason
                  - until
                  type: object
                maxItems: 64
                type: array
              conditions:
                description: |-
                  Ready, Reconciling, Stalled, Degraded, Suspended, Complete and Failed. Ready is absent while the cluster is
                  suspended, and once it is complete.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              coordinator:
                description: The workload's own leader, which has position 1 and rank 0.
                properties:
                  address:
                    description: Its pod's IP address.
                    type: string
                  original:
                    description: The worker that was the first coordinator.
                    maxLength: 253
                    type: string
                  pod:
                    description: The name of its pod.
                    type: string
                  term:
                    description: The token of its grant. Absent until its predecessor has let go of the role.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  worker:
                    description: The worker's name.
                    maxLength: 253
                    type: string
                required:
                - address
                - original
                - pod
                - worker
                type: object
              epoch:
                default: 0
                description: >-
                  Rises with each change of members or coordinator, and with each restart of the
                  group.
                format: uint64
                minimum: 0.0
                type: integer
              failures:
                default:
                  consecutive: 0
                  total: 0
                description: The failures that were charged.
                properties:
                  consecutive:
                    description: Incidents since the count was last reset.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  last:
                    description: The first cause of the latest incident.
                    properties:
                      exitCode:
                        description: 128 plus the signal's number for a process that was killed.
                        format: int32
                        type: integer
                      message:
                        description: What the worker or the kubelet said of it.
                        type: string
                      reason:
                        description: How a worker failed.
                        enum:
                        - ProcessExited
                        - StartFailed
                        - ContainerEnded
                        - HeartbeatLost
                        - StopTimedOut
                        - LeaseLost
                        - ProgressStalled
                        - CheckFailed
                        - PodRejected
                        - StartTimedOut
                        - FinishTimedOut
                        - Misconfigured
                        type: string
                      shard:
                        description: The shard whose process failed.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      shardName:
                        description: Its name, if it has one.
                        maxLength: 253
                        type: string
                      time:
                        description: When the operator learnt of it.
                        format: date-time
                        type: string
                      worker:
                        description: The worker that failed.
                        maxLength: 253
                        type: string
                    required:
                    - reason
                    - time
                    - worker
                    type: object
                  total:
                    description: Incidents in the cluster's life.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - consecutive
                - total
                type: object
              firstLedgerUID:
                description: >-
                  The UID of the cluster's first ledger, by which the operator tells a replaced
                  ledger from a first one.
                type: string
              observedGeneration:
                description: >-
                  The generation of the spec that this status describes, or 0 until the operator
                  has read one.
                format: int64
                type: integer
              permits:
                description: The start permits of the last 24 hours.
                properties:
                  remaining:
                    description: How many more dailyLimit allows.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  used:
                    description: How many were given.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - used
                type: object
              phase:
                default: Pending
                description: The state of the cluster, for people. Programs should read the conditions.
                enum:
                - Pending
                - Running
                - Rescaling
                - Waiting
                - Suspended
                - Succeeded
                - Failed
                type: string
              progress:
                description: "PerRank: how training gets on. It is brought up to date at least once a minute."
                properties:
                  coldStart:
                    description: >-
                      Why the ranks last started without a warm interpreter, although process.preload
                      asks for one.
                    type: string
                  goodputPercent:
                    description: >-
                      The share of the time since the first step that went into steps which had not
                      been made before.
                    format: double
                    type: number
                  slowest:
                    description: A rank that is steadily slower than the rest.
                    properties:
                      rank:
                        description: Its RANK in this epoch.
                        format: uint32
                        minimum: 0.0
                        type: integer
                      worker:
                        description: A worker's stable name, which outlives its pods.
                        maxLength: 253
                        type: string
                    required:
                    - rank
                    - worker
                    type: object
                  step:
                    description: The step that the ranks have last reported.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                default: 0
                description: >-
                  How many pods exist that are neither terminating nor ended, less the spares
                  that the spec asks for.
                format: uint32
                minimum: 0.0
                type: integer
              rescales:
                description: The last 16 epochs, oldest first.
                items:
                  description: A new epoch.
                  properties:
                    added:
                      description: "The workers that came in: the first 64."
                      items:
                        description: A worker's stable name, which outlives its pods.
                        maxLength: 253
                        type: string
                      maxItems: 64
                      type: array
                    epoch:
                      description: The epoch that began.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    from:
                      description: The world size before.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, in words.
                      type: string
                    removed:
                      description: "The workers that went: the first 64."
                      items:
                        description: A worker's stable name, which outlives its pods.
                        maxLength: 253
                        type: string
                      maxItems: 64
                      type: array
                    time:
                      description: When the epoch began.
                      format: date-time
                      type: string
                    to:
                      description: The world size after.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    type:
                      description: How an epoch differs from the one before.
                      enum:
                      - ScaleUp
                      - ScaleDown
                      - Replace
                      - Restart
                      type: string
                  required:
                  - added
                  - epoch
                  - from
                  - reason
                  - removed
                  - time
                  - to
                  - type
                  type: object
                maxItems: 16
                type: array
              selector:
                description: The label selector of the cluster's pods, for autoscalers.
                type: string
              shards:
                description: How many shards are in each state.
                properties:
                  active:
                    description: The holder has confirmed that the shard runs, and is heard from.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  count:
                    description: "All shards: the sum of the seven states."
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failed:
                    default: 0
                    description: Given up after maxAttempts.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  failing:
                    default: 0
                    description: Of those that are not active, the ones that fail wherever they are tried.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  moving:
                    description: Taken from its holder, who has not yet let go.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  paused:
                    default: 0
                    description: Stopped by shards.paused.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  starting:
                    description: "Granted, and not known to run: it is unconfirmed or keeps crashing, or its holder is silent."
                    format: uint32
                    minimum: 0.0
                    type: integer
                  succeeded:
                    default: 0
                    description: Done for good, under completion OnSuccess.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  unowned:
                    description: Granted to nobody, and waiting for a worker.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - active
                - count
                - moving
                - starting
                - unowned
                type: object
              succession:
                description: The first 64 workers in the order in which they would become the coordinator.
                items:
                  description: One place in the line of succession.
                  properties:
                    pod:
                      description: The name of its pod.
                      type: string
                    position:
                      description: 1 is the coordinator, and 2 follows it.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    rank:
                      description: Its rank in this epoch.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    worker:
                      description: The worker's name.
                      maxLength: 253
                      type: string
                  required:
                  - pod
                  - position
                  - rank
                  - worker
                  type: object
                maxItems: 64
                type: array
              worldSize:
                default: 0
                description: How many workers are members of this epoch.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: ElasticCluster
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 58 characters
          rule: size(self.metadata.name) <= 58
        - message: with serviceName, metadata.name begins each hostname, and must have no dot
          rule: "!has(self.spec.serviceName) || !self.metadata.name.contains('.')"
        - message: >-
            serviceName must differ from metadata.name, which names the Service of
            shards.routing
          rule: "!has(self.spec.serviceName) || self.spec.serviceName != self.metadata.name || !has(self.spec.shards) || !has(self.spec.shards.routing)"
        - message: >-
            with shards.routing, metadata.name names a Service, and must begin with a
            letter and have no dot
          optionalOldSelf: true
          rule: "!has(self.spec.shards) || !has(self.spec.shards.routing) || self.metadata.name.matches('^[a-z][-a-z0-9]*$') || oldSelf.hasValue() && has(oldSelf.value().spec.shards) && has(oldSelf.value().spec.shards.routing)"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
