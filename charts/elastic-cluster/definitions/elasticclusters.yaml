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
                description: >-
                  The cluster fails when it has been active this long. A suspension or a restart
                  begins the time anew.
                format: uint32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              allowedSizes:
                description: >-
                  The sizes at which the group may run. It takes the largest that fits, and the
                  other workers wait as spares.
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
                  With shards and a template: the PodDisruptionBudget that the operator keeps, unless another selects the pods.
                  Absent means the defaults.
                properties:
                  maxUnavailable:
                    default: 1
                    description: |-
                      How many pods, spares included, may be missing or unready after an eviction. With no more pods than this, there
                      is no budget.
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
                  The fewest workers with which the group starts. Below it, PerRank waits with nothing running, and the other
                  modes go on with the workers that remain. Absent means 1; but under PerRank without allowedSizes it means the
                  wanted size, and in a scale-up the running size until the new one has registered.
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
                      With a template: a test of the node, run in the work container before a pod joins and after a failure that it was
                      first in. If it fails, the pod is replaced on another node.
                    properties:
                      command:
                        description: The program and its arguments, which exits with 0 if all is well.
                        items:
                          maxLength: 2048
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                      timeoutSeconds:
                        default: 120
                        description: It has failed if it takes longer.
                        format: uint32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                    required:
                    - command
                    type: object
                  container:
                    description: >-
                      The container that does the work. Absent means the first. With a template it
                      must have a command.
                    maxLength: 63
                    minLength: 1
                    type: string
                  failureGraceSeconds:
                    default: 1
                    description: From SIGTERM to SIGKILL after a failure.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  launcher:
                    description: |-
                      PerRank: the command starts the pod's ranks itself, as torchrun does. It runs once in each pod, and RANK and
                      WORLD_SIZE count pods.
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
                      Whether a worker that cannot renew its lease stops its work (Stop) or goes on (Continue). With Continue a
                      shard or the coordinator's role can have two holders. Absent means Continue for PerRank, and otherwise Stop.
                    enum:
                    - Stop
                    - Continue
                    type: string
                  output:
                    description: |-
                      Where a pod runs several ranks or shards: whether each line that one prints is Labelled with its number, or
                      left Raw. Absent means Labelled.
                    enum:
                    - Labelled
                    - Raw
                    type: string
                  perWorker:
                    description: "PerRank: how many processes each pod runs. Absent means 1."
                    format: uint32
                    maximum: 1024.0
                    minimum: 1.0
                    type: integer
                  preload:
                    description: "PerRank: Python modules, such as torch, that a fork server imports, so that the ranks start warm."
                    items:
                      maxLength: 128
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$
                      type: string
                    maxItems: 32
                    type: array
                  progressTimeoutSeconds:
                    description: >-
                      A process that has reported a step has failed when it reports no higher one for
                      this long.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  ready:
                    description: |-
                      When a process counts as running: once Started, once its Port accepts connections, or once it has Reported so
                      to its agent. Absent means Started. Not for PerRank.
                    enum:
                    - Started
                    - Port
                    - Reported
                    type: string
                  state:
                    description: |-
                      For ranks or shards, with a template: the volume that has a pod's state directories, their versions, and the copies
                      that it keeps for other pods. Absent means the node's disk, with no limit.
                    properties:
                      maxSize:
                        description: >-
                          The size of the volume, such as 10Gi. A version or a copy that would not fit is
                          refused.
                        maxLength: 16
                        pattern: ^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$
                        type: string
                      medium:
                        default: Disk
                        description: Disk or Memory. What is in Memory counts against the container's limit.
                        enum:
                        - Disk
                        - Memory
                        type: string
                    type: object
                  stopGraceSeconds:
                    default: 30
                    description: From SIGTERM to SIGKILL on a planned change or an announced eviction.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                type: object
              replicas:
                description: |-
                  With a template: how many workers to run, clamped to minWorkers..maxWorkers. Absent means maxWorkers, and 0
                  suspends. This is the field that kubectl scale sets; an autoscaler needs it to be present.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              rollout:
                description: "With a template: how pods are replaced when it changes."
                properties:
                  maxSurge:
                    description: |-
                      How many new pods start before an old one stops, even beyond maxWorkers. With 0, old pods stop first, before
                      anything shows that a new one can run. Absent means 1, and with volumeClaimTemplates 0.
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
                description: >-
                  Selects pods that something else makes, such as a Deployment. Give this or
                  template. Immutable.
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
                  With a template: makes each worker's name its pod's hostname, and has WORKER.SERVICE resolve before the pod is
                  ready. The headless Service is made unless one of this name exists.
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              shards:
                description: >-
                  Divides the work into shards, each with one holder at a time. Required for
                  PerShard; not allowed for PerRank.
                properties:
                  balance:
                    default:
                      by: Count
                      cooldownSeconds: 60
                      cpuThresholdPercent: 80
                      latencyThresholdMilliseconds: 150
                      maxConcurrentMoves: 8
                      moveTimeoutSeconds: 60
                    description: Why shards move, and how fast.
                    properties:
                      by:
                        default: Count
                        description: >-
                          Count keeps the number of shards even. Load relieves a worker that is above
                          either threshold.
                        enum:
                        - Count
                        - Load
                        type: string
                      cooldownSeconds:
                        default: 60
                        description: >-
                          The time between rounds of rebalancing, and for which a worker that missed a
                          move's deadline is passed over.
                        format: uint32
                        maximum: 86400.0
                        minimum: 0.0
                        type: integer
                      cpuThresholdPercent:
                        default: 80
                        description: "With Load: of the work container's CPU limit, else its request, else one core."
                        format: uint32
                        maximum: 10000.0
                        minimum: 1.0
                        type: integer
                      latencyThresholdMilliseconds:
                        default: 150
                        description: "With Load: for the slowest of a worker's shards, as the application reports it."
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      maxConcurrentMoves:
                        default: 8
                        description: >-
                          How many running shards move at once. Those of a failed or terminating pod do
                          not wait for a turn.
                        format: uint32
                        maximum: 16384.0
                        minimum: 1.0
                        type: integer
                      moveTimeoutSeconds:
                        default: 60
                        description: >-
                          How long the target of a move may take to prepare, and again to have the shard
                          running.
                        format: uint32
                        maximum: 86400.0
                        minimum: 1.0
                        type: integer
                    type: object
                  checkpointIntervalSeconds:
                    default: 5
                    description: >-
                      The time within which a changed EC_CHECKPOINT_FILE is stored, and so the most
                      work that a crash loses.
                    format: uint32
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                  completion:
                    description: |-
                      With OnSuccess, a shard whose process exits with 0 is done for good, and the cluster ends once all have been
                      tried. Absent means Never: such a process is started again. Immutable.
                    enum:
                    - Never
                    - OnSuccess
                    type: string
                  count:
                    description: >-
                      How many shards there are. A change needs resharding. Give this or names; the
                      choice is immutable.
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
                    description: "PerShard, with names: each name's own environment variables. A change restarts that shard alone."
                    maxProperties: 4096
                    type: object
                  key:
                    default: Hash
                    description: |-
                      How a key becomes a shard, modulo count: Hash takes the first 8 bytes of its SHA-256, big-endian; Modulo
                      takes the key as an integer; Snowflake takes that integer shifted right by 22. Immutable.
                    enum:
                    - Hash
                    - Modulo
                    - Snowflake
                    type: string
                  maxAttempts:
                    description: "With OnSuccess: after so many failed attempts a shard is given up. An eviction is no attempt. Absent means 3."
                    format: uint32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  maxPerWorker:
                    description: |-
                      The most shards that one worker holds. Those that do not fit are reported as unowned. Absent means no
                      limit, and with completion OnSuccess, 1.
                    format: uint32
                    maximum: 16384.0
                    minimum: 1.0
                    type: integer
                  names:
                    description: |-
                      One shard for each of these DNS labels, none of which may be digits alone. Adding or removing one disturbs no
                      other, and a removed one's checkpoint is kept for its return. A key is then a name.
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
                      What a new count means. Keep: a shard is its number, so the others run on, new ones start empty, and removed
                      ones stop with their checkpoints kept. Split: the count is multiplied, all stop, and shard n starts from the
                      checkpoint of n modulo the old count. Reset: all stop and start empty; it counts only in the edit that sets it.
                    enum:
                    - Keep
                    - Split
                    - Reset
                    type: string
                  routing:
                    description: >-
                      Has every agent forward HTTP requests to a shard's process, behind a Service of
                      the cluster's name.
                    properties:
                      keyHeader:
                        description: >-
                          A request that has this header goes to the shard of the key in it, with its
                          path as it is.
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
                        description: "What the process speaks: HTTP, which is version 1.1, or H2C, as gRPC needs. Absent means HTTP."
                        enum:
                        - HTTP
                        - H2C
                        type: string
                    required:
                    - port
                    type: object
                  standbys:
                    description: |-
                      With 1, a second worker keeps each version of a shard's state directory, has the shard prepared, and gets it
                      on a failure. Absent means 0.
                    format: uint32
                    maximum: 1.0
                    minimum: 0.0
                    type: integer
                  startPermits:
                    description: >-
                      Rations an outside limit on starts, such as Discord's on identifying. A process
                      takes a permit when it needs one.
                    properties:
                      buckets:
                        default: 1
                        description: A shard's bucket is its number modulo this.
                        format: uint32
                        maximum: 16384.0
                        minimum: 1.0
                        type: integer
                      dailyLimit:
                        description: The most permits in any 24 hours. Absent means no limit.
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
                          With this many of dailyLimit left, balancing and rollouts pause, to keep the
                          rest for failures.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 0.0
                        type: integer
                    type: object
                type: object
              spares:
                description: "With a template: how many idle pods stand by, registered, to take a lost worker's place at once."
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
                  How long changes wait, so that running work is interrupted once for many of
                  them.
                properties:
                  maxWaitSeconds:
                    default: 60
                    description: They are applied this long after the first at the latest.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  replacementWaitSeconds:
                    default: 0
                    description: How long a lost worker's rank, shards and role are held for a replacement.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                  windowSeconds:
                    default: 10
                    description: Joins and resizes are applied together once none has come for this long.
                    format: uint32
                    maximum: 86400.0
                    minimum: 0.0
                    type: integer
                type: object
              succession:
                default: {}
                description: Who coordinates.
                properties:
                  resumption:
                    description: |-
                      Original hands the role back to the first coordinator when its worker is admitted again. Never leaves it
                      with the successor. Absent means Never for PerRank, and otherwise Original.
                    enum:
                    - Original
                    - Never
                    type: string
                type: object
              suspend:
                default: false
                description: >-
                  Stops all work and removes template pods. Checkpoints and the global state are
                  kept.
                type: boolean
              template:
                description: |-
                  The pod that the operator makes for each worker, adding the agent to it. Of its metadata only labels and
                  annotations are used, and restartPolicy is always Never. Give this or selector.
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
                description: >-
                  How much failure is tolerated. Evictions, preemptions, deletions and the
                  operator's own outages do not count.
                properties:
                  belowMinTimeoutSeconds:
                    description: >-
                      Tolerance is exceeded when a cluster that has run stays below minWorkers this
                      long. Absent waits for ever.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  failurePercentage:
                    default: 100
                    description: |-
                      Tolerance is exceeded when more than this percentage of maxWorkers, rounded up, have failed since the count
                      was reset.
                    format: uint32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  fatalExitCodes:
                    description: Exit codes that exceed tolerance at once.
                    items:
                      format: int32
                      maximum: 255.0
                      minimum: 1.0
                      type: integer
                    maxItems: 255
                    type: array
                  finishTimeoutSeconds:
                    description: "PerRank: it is a failure if some ranks still run this long after a worker's have finished. Absent waits for ever."
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  heartbeatTimeoutSeconds:
                    default: 10
                    description: A worker fails when it has been silent this long. Also the length of its lease.
                    format: uint32
                    maximum: 300.0
                    minimum: 2.0
                    type: integer
                  maxConsecutiveFailures:
                    default: 5
                    description: >-
                      Tolerance is exceeded when this many incidents have been charged since the
                      count was reset.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  maxFailures:
                    description: >-
                      Tolerance is exceeded when this many incidents have been charged in all, or
                      since the last restart.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  onExceeded:
                    description: |-
                      Degrade sets the Degraded condition and goes on with back-off. Fail ends the cluster. Absent means Fail for
                      PerRank, and otherwise Degrade.
                    enum:
                    - Degrade
                    - Fail
                    type: string
                  resetAfterSeconds:
                    default: 60
                    description: >-
                      The count is reset after this long of healthy running. Ranks that report steps
                      must first pass their best.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  startTimeoutSeconds:
                    default: 1800
                    description: |-
                      A template pod that has not registered this long after it was scheduled is replaced, and a shard that does not
                      run this long after its grant is given to another worker.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
              ttlSecondsAfterFinished:
                description: >-
                  Deletes this resource, and with it the pods and the ledger, this long after it
                  has succeeded or failed.
                format: uint32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              volumeClaimTemplates:
                description: |-
                  With a template: the claims that each worker gets, named CLAIM-WORKER as in a StatefulSet, and never deleted. Such
                  a worker has one pod at a time, and its shards wait for it through a planned replacement.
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
                    description: From the annotation elasticcluster.dev/restart.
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
                  The UID of the cluster's first ledger. By it the operator knows a later ledger
                  for a replacement.
                type: string
              observedGeneration:
                description: The generation of the spec that this status was compared with.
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
