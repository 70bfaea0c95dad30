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
# The leader of so many workers goes on for a while after it is told to stop.
CROWD = 1_000


def leave_times(fleet: Fleet, cluster: str, count: int) -> list[float]:
    """In milliseconds."""
    times = []
    for _ in range(count):
        fleet.swarm.leave(fleet.chance.choice(fleet.node.pods(cluster)), timed=True)
        took = fleet.wait("the new epoch", lambda: fleet.swarm.census([cluster])[0].leave_seconds)
        times.append(1000 * took)
        fleet.settle()
    say(f"Milliseconds: {[round(it) for it in times]}")
    return times


def leaves(fleet: Fleet, cluster: str, count: int, baseline: list[float] | None) -> Iterator[Row]:
    (workers, _), times = fleet.sizes[cluster], leave_times(fleet, cluster, count)
    work = f"One of {workers:,} leaves, until every other has the new epoch"
    peer = ("the baseline", median(baseline)) if baseline else None
    yield Row(f"{work}: median", median(times), "ms", peer)
    yield Row(f"{work}: worst of {count}", max(times), "ms")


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
        yield Row(f"{work}: peak memory of the {name}", peak, "MiB")
    for name, percent in cpu.items():
        yield Row(
            f"{work}: CPU of {'' if name == 'etcd' else 'the '}{name}", percent, "% of a core"
        )


def reconnect(fleet: Fleet, lease: int) -> Iterator[Row]:
    failures = fleet.failures()
    fleet.swarm.reset()
    fleet.swarm.break_connections()
    yield from aftermath(
        f"Every connection breaks under {load(fleet, lease)}", fleet, lease, failures
    )


def upgrade(fleet: Fleet, lease: int) -> Iterator[Row]:
    """In the worst order: the leader is told to stop just as the last new replica is ready."""
    stage, failures = fleet.stage, fleet.failures()
    leader = stage.leader()
    (standby,) = (it for it in stage.operator.running() if it is not leader)
    fleet.swarm.reset()
    for old in (standby, leader):
        stage.add_replica()
        # With no Service here, only an answer can tell a worker of the new replica.
        time.sleep(0 if fleet.workers() >= CROWD else 3)
        stage.remove_replica(old)
    fleet.wait("a new leader", lambda: any(it.leads() for it in stage.operator.running()))
    work = f"Both replicas are replaced under {load(fleet, lease)}"
    yield from takeovers(work, fleet)
    yield from aftermath(work, fleet, lease, failures)


def failover(fleet: Fleet, lease: int) -> Iterator[Row]:
    """No pod can join afterwards: there is no Service to lead it to the other replica."""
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
    work = f"The leader is killed under {load(fleet, lease)}"
    yield Row(f"{work}: until the standby leads", time.monotonic() - killed, "s")
    yield from takeovers(work, fleet)
    yield from aftermath(work, fleet, lease, failures)
    peak = memory(successor.daemon.process.pid).peak
    yield Row(f"{work}: peak memory of the new leader", peak, "MiB")


def load(fleet: Fleet, lease: int) -> str:
    clusters = len(fleet.sizes)
    spread = f" in {clusters:,} clusters" if clusters > 1 else ""
    return f"{fleet.workers():,} workers{spread} with a lease of {lease} s"


def takeovers(work: str, fleet: Fleet) -> Iterator[Row]:
    """A leader has metrics of a cluster once it has taken its ledger over and listed its pods."""
    leader, began = fleet.stage.leader(), time.monotonic()

    def are_done() -> bool:
        # A page of metrics for a thousand clusters is work for both ends.
        time.sleep(len(fleet.sizes) / 500)
        page: bytes = leader.probe("/metrics").data
        assert b"\nelastic_cluster_leader 1\n" in page, "the new leader has lost the Lease"
        return page.count(b"_ledger_bytes{") == len(fleet.sizes)

    fleet.wait("the takeovers", are_done)
    yield Row(f"{work}: then until every ledger is taken over", time.monotonic() - began, "s")


def aftermath(work: str, fleet: Fleet, lease: int, failures_before: int) -> Iterator[Row]:
    # A leader waits one lease, and a little more, for those that it has not heard from.
    time.sleep(1.5 * lease)
    figures = fleet.swarm.figures(list(fleet.sizes))
    yield from harm(work, [figures], fleet.failures() - failures_before)


def harm(work: str, periods: list[Figures], failures: int) -> Iterator[Row]:
    """No worker was made to fail, so each failure that either side has seen is a false one."""
    say(str(periods[-1]))
    dismissals = sum(it.dismissals for it in periods)
    least = min(it.least_lease_left for it in periods if it.least_lease_left is not None)
    yield Row(f"{work}: false failures", max(failures, dismissals))
    yield Row(f"{work}: leases lost", sum(it.leases_lost for it in periods))
    yield Row(f"{work}: least lease left", least, "s")


def milliseconds(latency: float | None) -> float:
    assert latency is not None, "no poll was held to its end"
    return 1000 * latency
