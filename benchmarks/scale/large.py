"""One cluster at each size: joins, rest and leaves. At the largest, a death, churn, a failover."""

import argparse
from collections.abc import Iterator

from benchmarks.scale import calm, upheaval
from benchmarks.scale.bench import Bench, say
from benchmarks.scale.fleet import Fleet, crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged

NAME = "large"
MOST_WORKERS, MOST_SHARDS = 5_000, 16_384
STEPS = ["rest", "leaves", "death", "churn", "failover"]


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
    for workers in sizes:
        with staged(bench, f"{NAME}-{workers}") as stage, crewed(stage) as fleet:
            fleet.create(
                [NAME], workers, workers * MOST_SHARDS // MOST_WORKERS, options.heartbeat_timeout
            )
            yield from calm.joins(fleet, NAME)
            if "rest" in steps:
                yield from calm.rest(bench, fleet, NAME, bench.pick(20, 2, options.rest_seconds))
            if "leaves" in steps:
                yield from upheaval.leaves(fleet, NAME, bench.pick(5, 1, options.leaves))
            if workers < sizes[-1]:
                continue
            if "death" in steps:
                yield from upheaval.death(fleet, NAME)
            if options.hold:
                hold(fleet, options.hold)
            if "churn" in steps:
                yield from upheaval.churn(fleet, NAME, bench.pick(600, 4, options.churn_seconds))
            if "failover" in steps:
                yield from upheaval.failover(fleet, options.heartbeat_timeout)
    yield from calm.growth(bench.series.get("sizes", []))


def hold(fleet: Fleet, seconds: float) -> None:
    pids = ", ".join(f"{name} {pid}" for name, pid in fleet.pids().items())
    say(f"Churning for {seconds:g} s. Logs: {fleet.stage.directory}. Pids: {pids}")
    fleet.churn(NAME, seconds, upheaval.LEAVE_EVERY)
    fleet.settle()
    say(str(fleet.swarm.figures([NAME])))
