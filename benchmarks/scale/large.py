"""One cluster at each size: joins, rest and leaves. At the largest, every kind of upheaval."""

import argparse
from collections.abc import Iterator

from benchmarks.scale import calm, upheaval
from benchmarks.scale.bench import Bench, say
from benchmarks.scale.fleet import Fleet, crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged

NAME = "large"
MOST_WORKERS, MOST_SHARDS = 5_000, 16_384
# Version 0.1.0 does not recover from many more.
BASELINE_JOINS_A_SECOND = 100
STEPS = ["rest", "leaves", "death", "reconnect", "churn", "failover"]


def add_options(parser: argparse._ArgumentGroup) -> None:
    add = parser.add_argument
    add("--workers", type=int, nargs="+", metavar="N", help="default: 50 500 1000 5000")
    add("--skip", choices=STEPS, nargs="+", default=[], help="steps to leave out")
    add("--rest-seconds", type=float, metavar="S", help="default: 20")
    add("--leaves", type=int, metavar="N", help="how many to time at each size (default: 5)")
    add("--churn-seconds", type=float, metavar="S", help="default: 600")
    add("--hold", type=float, metavar="SECONDS", help="print the pids and churn, for a profiler")


def run(bench: Bench) -> Iterator[Row]:
    options = bench.options
    sizes = sorted(set(bench.pick([50, 500, 1_000, MOST_WORKERS], [3, 30], options.workers)))
    steps = set(STEPS) - set(options.skip)
    count, baseline = bench.pick(5, 1, options.leaves), bench.baseline()
    earlier = leave_times(baseline, sizes[-1], count) if baseline and "leaves" in steps else None
    for workers in sizes:
        with staged(bench, f"{NAME}-{workers}") as stage, crewed(stage) as fleet:
            create(bench, fleet, workers)
            yield from calm.joins(fleet, NAME)
            if "rest" in steps:
                yield from calm.rest(bench, fleet, NAME, bench.pick(20, 2, options.rest_seconds))
            if "leaves" in steps:
                peer = earlier if workers == sizes[-1] else None
                yield from upheaval.leaves(fleet, NAME, count, peer)
            if workers < sizes[-1]:
                continue
            if "death" in steps:
                yield from upheaval.death(fleet, NAME)
            if "reconnect" in steps:
                yield from upheaval.reconnect(fleet, options.heartbeat_timeout)
            if options.hold:
                hold(fleet, options.hold)
            if "churn" in steps:
                yield from upheaval.churn(fleet, NAME, bench.pick(600, 4, options.churn_seconds))
            if "failover" in steps:
                yield from upheaval.failover(fleet, options.heartbeat_timeout)
    yield from calm.growth(bench.series.get("sizes", []))


def create(bench: Bench, fleet: Fleet, workers: int) -> None:
    shards = workers * MOST_SHARDS // MOST_WORKERS
    fleet.create([NAME], workers, shards, bench.options.heartbeat_timeout)


def leave_times(baseline: Bench, workers: int, count: int) -> list[float]:
    with staged(baseline, f"baseline-{workers}") as stage, crewed(stage) as fleet:
        create(baseline, fleet, workers)
        fleet.join(BASELINE_JOINS_A_SECOND)
        for row in calm.rest(baseline, fleet, NAME, baseline.pick(20, 2)):
            say("  The baseline: " + " | ".join(row.cells()[:2]))
        return upheaval.leave_times(fleet, NAME, count)


def hold(fleet: Fleet, seconds: float) -> None:
    pids = ", ".join(f"{name} {pid}" for name, pid in fleet.pids().items())
    say(f"Churning for {seconds:g} s. Logs: {fleet.stage.directory}. Pids: {pids}")
    fleet.churn(NAME, seconds, upheaval.LEAVE_EVERY)
    fleet.settle()
    say(str(fleet.swarm.figures([NAME])))
