"""Many small clusters: what one in constant churn does to the others, an upgrade, a failover."""

import argparse
import time
from collections.abc import Iterator
from statistics import mean, median

from benchmarks.scale.bench import Bench, say
from benchmarks.scale.fleet import Fleet, crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged
from benchmarks.scale.upheaval import failover, harm, milliseconds, upgrade
from benchmarks.scale.usage import Meter, memory

WORKERS, SHARDS = 10, 32
LEAVE_EVERY = 0.5


def add_options(parser: argparse._ArgumentGroup) -> None:
    add = parser.add_argument
    add("--clusters", type=int, metavar="N", help=f"of {WORKERS} workers each (default: 1000)")
    add("--many-seconds", type=float, metavar="S", help="of quiet and of churn (default: 100)")
    add("--selectors", action="store_true", help="in place of templates, and so with no churn")


def run(bench: Bench) -> Iterator[Row]:
    names = [f"small{it}" for it in range(max(2, bench.pick(1_000, 3, bench.options.clusters)))]
    seconds, rounds = bench.pick(100, 3, bench.options.many_seconds), bench.pick(5, 1, None)
    selectors = bench.options.selectors
    with staged(bench, "many") as stage, crewed(stage) as fleet:
        fleet.create(names, WORKERS, SHARDS, bench.options.heartbeat_timeout, selectors)
        fleet.join()
        if not selectors:
            yield from neighbours(fleet, seconds, rounds)
        yield from upgrade(fleet, bench.options.heartbeat_timeout)
        yield from failover(fleet, bench.options.heartbeat_timeout)


def neighbours(fleet: Fleet, seconds: float, rounds: int) -> Iterator[Row]:
    """Quiet and churn take turns, so that a drift in the machine's speed falls on both."""
    restless, *others = fleet.sizes
    quiet, disturbed, between, cpu, replaced = [], [], [], [], 0
    fleet.swarm.reset()
    for _ in range(rounds):
        time.sleep(seconds / rounds)
        quiet.append(fleet.swarm.figures(others))
        meter = Meter(fleet.pids())
        replaced += fleet.churn(restless, seconds / rounds, LEAVE_EVERY)
        cpu.append(meter.percent_of_a_core()["leader"])
        disturbed.append(fleet.swarm.figures(others))
        say(f"Quiet: {quiet[-1]}\nBeside the churn: {disturbed[-1]}")
        fleet.settle()
        between.append(fleet.swarm.figures([restless, *others]))

    work = f"{len(fleet.sizes)} clusters of {WORKERS}, {replaced} replaced in one in {seconds:g} s"
    yield from harm(work, quiet + disturbed + between, fleet.failures())
    for what, figure in (("median", "median_latency"), ("99th percentile", "p99_latency")):
        before, during = (
            median(milliseconds(getattr(it, figure)) for it in periods)
            for periods in (quiet, disturbed)
        )
        yield Row(f"{work}: the others' latency, {what}", during, "ms", ("with no churn", before))
    yield Row(f"{work}: CPU of the leader", mean(cpu), "% of a core")
    yield Row(f"{work}: peak memory of the leader", memory(fleet.pids()["leader"]).peak, "MiB")
