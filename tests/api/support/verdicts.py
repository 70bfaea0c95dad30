"""Manifests that must be refused, in `WRONG`, and that must be accepted, in `RIGHT`."""

from harness.manifests import CONTAINER, TEMPLATE, claim, manifest, merge, selecting, sharded

PER_RANK = {"mode": "PerRank"}
SIDE = {"name": "side", "image": "side"}
PERMITS = "shards.startPermits"
DAY = 86_400
INT32 = 2**31 - 1
ROUTED = {"count": 1, "routing": {"port": 80}}
KEY_HEADER, PROTOCOL = "shards.routing.keyHeader", "shards.routing.protocol"
CHECK = {"command": ["true"]}
CLAIMS, CLAIM = "volumeClaimTemplates", claim("data")
RESTART_RULE = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}

NAMES, ENV = "spec.shards.names", "spec.shards.env"
RATE = {"name": "RATE", "value": "10"}
MOST_NAMES = [f"n{number}".ljust(63, "x") for number in range(4_096)]

RANGES = {
    "minWorkers": (1, 5_000),
    "maxWorkers": (1, 5_000),
    "replicas": (0, INT32),
    "rollout.maxSurge": (0, 5_000),
    "rollout.minReadySeconds": (0, DAY),
    "activeDeadlineSeconds": (1, INT32),
    "disruption.maxUnavailable": (1, 5_000),
    "disruption.maxWaitSeconds": (1, DAY),
    "ttlSecondsAfterFinished": (0, INT32),
    "process.perWorker": (1, 1_024),
    "process.check.timeoutSeconds": (1, DAY),
    "process.progressTimeoutSeconds": (1, INT32),
    "process.stopGraceSeconds": (0, DAY),
    "process.failureGraceSeconds": (0, DAY),
    "stability.windowSeconds": (0, DAY),
    "stability.maxWaitSeconds": (0, DAY),
    "stability.replacementWaitSeconds": (0, DAY),
    "tolerance.heartbeatTimeoutSeconds": (2, 300),
    "tolerance.maxConsecutiveFailures": (1, INT32),
    "tolerance.maxFailures": (1, INT32),
    "tolerance.startTimeoutSeconds": (1, INT32),
    "tolerance.finishTimeoutSeconds": (1, INT32),
    "tolerance.failurePercentage": (0, 100),
    "tolerance.resetAfterSeconds": (1, INT32),
    "tolerance.belowMinTimeoutSeconds": (0, INT32),
    "shards.count": (1, 16_384),
    "shards.maxPerWorker": (1, 16_384),
    "shards.maxAttempts": (1, 1_000),
    "shards.checkpointIntervalSeconds": (1, 86_400),
    "shards.balance.cpuThresholdPercent": (1, 10_000),
    "shards.balance.latencyThresholdMilliseconds": (1, INT32),
    "shards.balance.maxConcurrentMoves": (1, 16_384),
    "shards.balance.cooldownSeconds": (0, DAY),
    "shards.balance.moveTimeoutSeconds": (1, DAY),
    "shards.startPermits.intervalSeconds": (1, 3_600),
    "shards.startPermits.buckets": (1, 16_384),
    "shards.startPermits.dailyLimit": (1, INT32),
    "shards.routing.port": (1, 65_535),
}
FOR_RANKS = ("process.perWorker", "tolerance.finishTimeoutSeconds")
ENUMS = [
    "process.mode",
    "process.onLeaseLoss",
    "tolerance.onExceeded",
    "succession.resumption",
    "process.ready",
    "shards.key",
    "shards.completion",
    "shards.balance.by",
]


def nested(field, value):
    for name in reversed(field.split(".")):
        value = {name: value}
    return value


def with_field(field, value):
    """A manifest in which nothing but this field could be wrong."""
    room = {"process": PER_RANK} if field in FOR_RANKS else {"shards": {"count": 1}}
    if field == "shards.maxAttempts":
        room["shards"]["completion"] = "OnSuccess"
    room = merge(room, {"maxWorkers": 5_000, "process": {"check": CHECK}})
    return manifest(**merge(room, nested(field, value)))


def with_routing(field, value):
    return manifest(**merge({"shards": ROUTED}, nested(field, value)))


def named(*names, mode="PerShard", **shards):
    return manifest(process={"mode": mode}, shards={"names": list(names)} | shards)


def with_variables(*variables):
    return named("acme", env={"acme": list(variables)})


def numbered_variables(count):
    return [RATE | {"name": f"V{number}"} for number in range(count)]


def with_claims(*claims, **spec):
    return manifest(volumeClaimTemplates=list(claims), **spec)


def with_containers(*containers, **spec):
    return manifest(template={"spec": {"containers": list(containers)}}, **spec)


def preloading(*modules):
    return manifest(process=PER_RANK | {"preload": list(modules)})


def with_expression(**expression):
    return manifest(selector={"matchExpressions": [{"key": "app"} | expression]})


# Each has the field that the refusal must name.
WRONG = {
    "no maximum": ("maxWorkers", manifest(maxWorkers=None)),
    "minimum above maximum": ("spec.minWorkers", manifest(minWorkers=3)),
    "text for a number": ("spec.maxWorkers", manifest(maxWorkers="2")),
    "fraction for a number": ("spec.maxWorkers", manifest(maxWorkers=1.5)),
    "misspelt field": ("maxWorker", manifest(maxWorker=2)),
    "misspelt pod field": ("comand", with_containers(CONTAINER | {"comand": ["work"]})),
    "no source of pods": ("spec.template", manifest(template=None)),
    "two sources of pods": ("spec.template", manifest(template=TEMPLATE, selector=selecting())),
    "template with no spec": ("spec.template", manifest(template={"spec": None})),
    "no containers": ("spec.template", with_containers()),
    "no command": ("spec.template", with_containers(SIDE)),
    "empty command": ("spec.template", with_containers(CONTAINER | {"command": []})),
    "unknown container": ("spec.process.container", manifest(process={"container": "other"})),
    "chosen container with no command": (
        "spec.process.container",
        with_containers(CONTAINER, SIDE, process={"container": "side"}),
    ),
    "processes outside PerRank": ("spec.process.perWorker", manifest(process={"perWorker": 2})),
    "PerShard with no shards": ("spec.shards", manifest(process={"mode": "PerShard"})),
    "PerRank with shards": ("spec.shards", manifest(process=PER_RANK, shards={"count": 1})),
    "shards with no count": ("count", manifest(shards={"key": "Hash"})),
    "a count and names": ("names", named("acme", count=1)),
    "too many names": (NAMES, named(*MOST_NAMES, "acme")),
    "long shard name": (NAMES, named("acme", "n" * 64)),
    "names with resharding": ("resharding", named("acme", resharding="Keep")),
    "names with a numeric key": ("key", named("acme", key="Modulo")),
    "variables with a count": ("env", manifest(**sharded(1, shards={"env": {"acme": [RATE]}}))),
    "variables outside PerShard": ("env", named("acme", mode="PerWorker", env={"acme": [RATE]})),
    "too many variables": (ENV, with_variables(*numbered_variables(65))),
    "a variable with no value": ("value", with_variables({"name": "RATE"})),
    "a number for a value": (ENV, with_variables(RATE | {"value": 10})),
    "a variable from a Secret": ("valueFrom", with_variables(RATE | {"valueFrom": {}})),
    **{
        f"a variable called {name!r}": (ENV, with_variables(RATE | {"name": name}))
        for name in ("EC_SHARD", "", "A=B")
    },
    "a list among the paused": ("spec.shards.paused", named("acme", paused=[["acme"]])),
    "attempts with no completion": ("maxAttempts", named("acme", maxAttempts=2)),
    **{f"{it} standbys": ("spec.shards.standbys", named("acme", standbys=it)) for it in (-1, 2)},
    "standbys for too many": ("standbys", manifest(shards={"count": 4_097, "standbys": 1})),
    "success as a fatal code": ("fatalExitCodes", with_field("tolerance.fatalExitCodes", [0])),
    "impossible fatal code": ("fatalExitCodes", with_field("tolerance.fatalExitCodes", [256])),
    "long name": ("metadata.name", manifest("n" * 59)),
    "name in capitals": ("metadata.name", manifest("Demo")),
    "empty selector": ("spec.selector", manifest(selector={})),
    "selector with no labels": ("spec.selector", manifest(selector={"matchLabels": {}})),
    "In with no values": ("spec.selector", with_expression(operator="In")),
    "Exists with values": ("spec.selector", with_expression(operator="Exists", values=["a"])),
    "unknown operator": ("spec.selector", with_expression(operator="Like", values=["a"])),
    "replicas with a selector": ("spec.replicas", manifest(selector=selecting(), replicas=1)),
    "spares with a selector": ("spec.spares", manifest(selector=selecting(), spares=1)),
    "negative spares": ("spec.spares", manifest(spares=-1)),
    "too many workers with spares": ("spec.spares", manifest(spares=4_999)),
    "rollout with a selector": ("spec.rollout", manifest(selector=selecting(), rollout={})),
    "disruption with no shards": ("spec.disruption", manifest(disruption={})),
    "disruption with a selector": (
        "spec.disruption",
        manifest(**sharded(1, selector=selecting(), disruption={})),
    ),
    "no sizes": ("spec.allowedSizes", manifest(allowedSizes=[])),
    "size of 0": ("spec.allowedSizes", manifest(allowedSizes=[0, 2])),
    "no size within the bounds": ("spec.allowedSizes", manifest(minWorkers=2, allowedSizes=[1, 3])),
    "preload outside PerRank": ("spec.process.preload", manifest(process={"preload": ["torch"]})),
    **{
        f"preload of {name!r}": ("spec.process.preload", preloading(name))
        for name in ("", "a b", "a..b", "1a", "a;b", "a\n")
    },
    "readiness under PerRank": (
        "spec.process.ready",
        manifest(process=PER_RANK | {"ready": "Port"}),
    ),
    "reserve with no limit": (f"spec.{PERMITS}.reserve", with_field(PERMITS, {"reserve": 1})),
    "reserve of the whole limit": (
        f"spec.{PERMITS}.reserve",
        with_field(PERMITS, {"reserve": 5, "dailyLimit": 5}),
    ),
    "routing with no port": ("port", with_field("shards.routing", {})),
    **{
        f"key header called {name!r}": (f"spec.{KEY_HEADER}", with_routing(KEY_HEADER, name))
        for name in ("", "X Tenant", "X-Tenant:", ":authority", "-a", "größe", "a\n", "n" * 65)
    },
    **{
        f"protocol {name}": (f"spec.{PROTOCOL}", with_routing(PROTOCOL, name))
        for name in ("gRPC", "h2c")
    },
    "routing with a selector that no Service can have": (
        "spec.shards.routing",
        manifest(
            selector={"matchExpressions": [{"key": "app", "operator": "Exists"}]},
            shards={"count": 1, "routing": {"port": 80}},
        ),
    ),
    **{
        f"routing for the name {name}": ("metadata.name", manifest(name, shards=ROUTED))
        for name in ("1r", "r.dot")
    },
    **{
        f"service called {name!r}": ("spec.serviceName", manifest(serviceName=name))
        for name in ("", "1a", "a.b", "a-", "A", "n" * 64)
    },
    "service with a selector": (
        "spec.serviceName",
        manifest(selector=selecting(), serviceName="peers"),
    ),
    "service for a name with a dot": ("metadata.name", manifest("a.b", serviceName="peers")),
    "service with the name of routing's": (
        "serviceName must differ",
        manifest(serviceName="demo", shards=ROUTED),
    ),
    "claims with a selector": (f"spec.{CLAIMS}", with_claims(CLAIM, selector=selecting())),
    "claims with spares": (f"spec.{CLAIMS}", with_claims(CLAIM, spares=1)),
    "claim with no name": (f"spec.{CLAIMS}", with_claims({"spec": CLAIM["spec"]})),
    "claim with no spec": (f"spec.{CLAIMS}", with_claims({"metadata": CLAIM["metadata"]})),
    "too many claims": (f"spec.{CLAIMS}", with_claims(*map(claim, "abcdefghijklmnopq"))),
    "claims with a surge": ("spec.rollout.maxSurge", with_claims(CLAIM, rollout={"maxSurge": 1})),
    "check with a selector": (
        "spec.process.check",
        manifest(selector=selecting(), process={"check": CHECK}),
    ),
    "check with no command": ("command", manifest(process={"check": {}})),
    **{
        f"check with {fault}": (
            "spec.process.check.command",
            with_field("process.check.command", it),
        )
        for fault, it in [("no word", []), ("33 words", ["a"] * 33), ("a long word", ["a" * 2_049])]
    },
    "launcher outside PerRank": ("spec.process.launcher", manifest(process={"launcher": True})),
    "state with neither ranks nor shards": ("spec.process.state", manifest(process={"state": {}})),
    "a size that is none": (
        "spec.process.state.maxSize",
        manifest(process=PER_RANK | {"state": {"maxSize": "10 GB"}}),
    ),
    "finish timeout outside PerRank": (
        "spec.tolerance.finishTimeoutSeconds",
        manifest(tolerance={"finishTimeoutSeconds": 1}),
    ),
    **{f"unknown {it}": (f"spec.{it}", with_field(it, "Other")) for it in ENUMS},
    **{
        f"{field} of {value}": (f"spec.{field}", with_field(field, value))
        for field, (lowest, highest) in RANGES.items()
        for value in (lowest - 1, highest + 1)
    },
}


def at_limit(end, mode):
    spec = {"process": {"mode": mode, "check": CHECK}}
    if mode == "PerShard":
        spec["shards"] = {"completion": "OnSuccess"}
    foreign = ("shards.", "disruption.") if mode == "PerRank" else FOR_RANKS
    for field, limits in RANGES.items():
        if not field.startswith(foreign):
            spec = merge(spec, nested(field, limits[end]))
    return manifest(**spec)


RIGHT = {
    "the least": manifest(),
    "longest name": manifest("n" * 58),
    "name with dots": manifest("a.b"),
    "chosen container": with_containers(SIDE, CONTAINER, process={"container": "work"}),
    "quantities as numbers and text": with_containers(
        CONTAINER | {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}
    ),
    "a fraction of a CPU as a number": with_containers(
        CONTAINER | {"resources": {"requests": {"cpu": 0.5}}}
    ),
    "pod fields of Kubernetes 1.34": manifest(
        template={
            "spec": {
                "hostnameOverride": "mine",
                "containers": [CONTAINER | {"restartPolicyRules": [RESTART_RULE]}],
            }
        }
    ),
    "no names": named(),
    "the most and longest names": named(*MOST_NAMES, standbys=1),
    "names that begin with a digit": named("2024-01-01", "3a", "1e3", mode="PerWorker"),
    "the most variables": with_variables(*numbered_variables(64)),
    "variables for every name": named(*MOST_NAMES, env={it: [RATE] for it in MOST_NAMES}),
    "a variable that is empty": with_variables(RATE | {"value": ""}),
    "a pause by name and by number": named("acme", "globex", paused=["acme", 1]),
    "completion with its defaults": named("acme", completion="OnSuccess"),
    "state for shards": manifest(**sharded(1, process={"state": {"maxSize": "1Gi"}})),
    "a launcher": manifest(process=PER_RANK | {"launcher": True, "perWorker": 8}),
    "the longest check": with_field("process.check.command", ["a" * 2_048] * 32),
    "a digit first, without routing": manifest("1r"),
    "the longest key header": with_routing(KEY_HEADER, "X-tenant_1".ljust(64, "n")),
    "a process that speaks H2C": with_routing(PROTOCOL, "H2C"),
    "named and numbered ports": with_containers(
        CONTAINER
        | {"livenessProbe": {"tcpSocket": {"port": 80}}}
        | {"readinessProbe": {"tcpSocket": {"port": "http"}}}
    ),
    "the most spares": manifest(spares=4_998),
    "sizes of which one fits": manifest(allowedSizes=[4, 2]),
    "an empty rollout": manifest(rollout={}),
    "an empty disruption": with_field("disruption", {}),
    "modules to preload": preloading("torch", "torch._dynamo"),
    "permits with their defaults": with_field(PERMITS, {}),
    "the largest reserve": with_field(PERMITS, {"reserve": 4, "dailyLimit": 5}),
    "null for a field": manifest() | {"spec": manifest()["spec"] | {"replicas": None}},
    **{
        f"{mode} at the {name} limits": at_limit(end, mode)
        for mode in ("PerRank", "PerShard")
        for end, name in enumerate(("lower", "upper"))
    },
}
