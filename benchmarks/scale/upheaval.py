"""What a cluster makes of workers that leave or die, and of a leader that dies."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.scale.bench import say
from benchmarks.scale.driver import Figures
from benchmarks.scale.fleet import Fleet
from benchmarks.scale.report import Row
from benchmarks.scale.usage import Meter, memory

LEAVE_EVERY = 2
EPOCH_WITHIN_MILLISECONDS = {1_000: 250, 5_000: 1_000}
OPERATOR_MIB = 400


def leaves(fleet: Fleet, cluster: str, count: int) -> Iterator[Row]:
    workers, _ = fleet.sizes[cluster]
    times = []
    for _ in range(count):
        fleet.swarm.leave(fleet.chance.choice(fleet.node.pods(cluster)), timed=True)
        took = fleet.wait("the new epoch", lambda: fleet.swarm.census([cluster])[0].leave_seconds)
        times.append(1000 * took)
        fleet.settle()
    say(f"Milliseconds: {[round(it) for it in times]}")
    work = f"One of {workers:,} leaves, until every other has the new epoch"
    target = EPOCH_WITHIN_MILLISECONDS.get(workers)
    yield Row(f"{work}: median", median(times), "ms", at_most=target)
    yield Row(f"{work}: worst of {count}", max(times), "ms", at_most=target)


def death(fleet: Fleet, cluster: str) -> Iterator[Row]:
    """This also shows that a failure, when there is one, is counted."""
    workers, _ = fleet.sizes[cluster]
    failures, began = fleet.failures(), time.monotonic()
    fleet.swarm.die(fleet.chance.choice(fleet.node.pods(cluster)))
    fleet.wait("the failure to be counted", lambda: fleet.failures() > failures)
    fleet.settle()
    yield Row(f"One of {workers:,} is killed, until it is replaced", time.monotonic() - began, "s")


def churn(fleet: Fleet, cluster: str, seconds: float) -> Iterator[Row]:
    workers, shards = fleet.sizes[cluster]
    failures, pids = fleet.failures(), fleet.pids()
    fleet.swarm.reset()
    meter = Meter(pids)
    replaced = fleet.churn(cluster, seconds, LEAVE_EVERY)
    cpu = meter.percent_of_a_core()
    fleet.settle()
    figures = fleet.swarm.figures([cluster])
    work = f"{workers:,} workers and {shards:,} shards, {replaced} replaced in {seconds:g} s"
    yield from harm(work, [figures], fleet.failures() - failures)
    yield Row(f"{work}: latency, 99th percentile", milliseconds(figures.p99_latency), "ms")
    for name in ("leader", "standby"):
        peak = memory(pids[name]).peak
        yield Row(f"{work}: peak memory of the {name}", peak, "MiB", at_most=OPERATOR_MIB)
    for name, percent in cpu.items():
        yield Row(
            f"{work}: CPU of {'' if name == 'etcd' else 'the '}{name}", percent, "% of a core"
        )


def failover(fleet: Fleet, lease: int) -> Iterator[Row]:
    """No pod can join afterwards: there is no Service to lead it to the other replica."""
    clusters, workers = list(fleet.sizes), sum(workers for workers, _ in fleet.sizes.values())
    failures = fleet.failures()
    leader, operator = fleet.stage.leader(), fleet.stage.operator
    fleet.swarm.reset()
    # Soon after a renewal the standby has longest to wait.
    renewed = operator.lease()["renewTime"]
    fleet.wait("a renewal", lambda: operator.lease()["renewTime"] != renewed)
    leader.kill()
    killed = time.monotonic()
    (successor,) = operator.running()
    fleet.wait("a new leader", successor.leads)
    spread = f" in {len(clusters)} clusters" if len(clusters) > 1 else ""
    work = f"The leader is killed under {workers:,} workers{spread} with a lease of {lease} s"
    yield Row(f"{work}: until the standby leads", time.monotonic() - killed, "s")
    # The new leader waits one lease, and a little more, for those that it has not heard from.
    time.sleep(1.5 * lease)
    yield from harm(work, [fleet.swarm.figures(clusters)], fleet.failures() - failures)
    peak = memory(successor.daemon.process.pid).peak
    yield Row(f"{work}: peak memory of the new leader", peak, "MiB", at_most=OPERATOR_MIB)


def harm(work: str, periods: list[Figures], failures: int) -> Iterator[Row]:
    """No worker was made to fail, so each failure that either side has seen is a false one."""
    say(str(periods[-1]))
    dismissals = sum(it.dismissals for it in periods)
    least = min(it.least_lease_left for it in periods if it.least_lease_left is not None)
    yield Row(f"{work}: false failures", max(failures, dismissals), at_most=0)
    yield Row(f"{work}: leases lost", sum(it.leases_lost for it in periods), at_most=0)
    yield Row(f"{work}: least lease left", least, "s")


def milliseconds(latency: float | None) -> float:
    assert latency is not None, "no poll was held to its end"
    return 1000 * latency
