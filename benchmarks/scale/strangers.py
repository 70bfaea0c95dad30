"""What the leader pays for pods that belong to no cluster, in a namespace that has clusters."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from api.support.kubelet import Pod
from harness.manifests import manifest, selecting
from waiting import poll

from benchmarks.scale.bench import Bench, say
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged
from benchmarks.scale.usage import Meter, memory

SETTLING = 2


def cost(bench: Bench, pods: int) -> tuple[float, float]:
    """The MiB and the seconds of CPU, beyond those of an idle leader."""
    with staged(bench, "strangers", replicas=1) as stage:
        namespace, leader = stage.namespace, {"leader": stage.pids()["leader"]}
        namespace.create("elasticclusters", manifest("made"))
        namespace.create("elasticclusters", manifest("selected", selector=selecting()))
        poll(
            "their status",
            lambda: all("status" in it for it in namespace.list("elasticclusters")),
            60,
        )
        time.sleep(SETTLING)
        meter = Meter(leader)
        time.sleep(bench.pick(10, 1))
        idle, before = meter.percent_of_a_core()["leader"] / 100, memory(leader["leader"]).resident

        def run_pod(number: int) -> None:
            Pod.create(namespace, f"stranger-{number}", {"app": "another"}).run(
                f"10.2.0.{number % 250}"
            )

        say(f"Starting {pods:,} pods")
        meter = Meter(leader)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run_pod, range(pods)))
        time.sleep(SETTLING)
        cpu = meter.seconds()["leader"] - idle * (time.monotonic() - meter.began)
        return memory(leader["leader"]).resident - before, cpu


def run(bench: Bench) -> Iterator[Row]:
    pods, baseline = bench.pick(5_000, 20), bench.baseline()
    ours, theirs = cost(bench, pods), cost(baseline, pods) if baseline else None
    for at, (what, unit) in enumerate((("memory", "MiB"), ("CPU", "s"))):
        peer = ("the baseline", theirs[at]) if theirs else None
        yield Row(
            f"{pods:,} pods of no cluster start: the leader's added {what}", ours[at], unit, peer
        )
