"""What a cluster costs to form, and to keep when nothing changes."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.scale.bench import Bench, say
from benchmarks.scale.fleet import Fleet
from benchmarks.scale.report import Row
from benchmarks.scale.upheaval import harm
from benchmarks.scale.usage import Meter, memory
from benchmarks.scale.writes import writes

# Status and Events are written a little after the ledger.
AFTERMATH = 2


def joins(fleet: Fleet, cluster: str) -> Iterator[Row]:
    workers, _ = fleet.sizes[cluster]
    before, began = writes(fleet.stage.plane), time.monotonic()
    fleet.join()
    work = f"{workers:,} joins"
    yield Row(f"{work}: until every shard runs", time.monotonic() - began, "s")
    yield from harm(work, [fleet.swarm.figures([cluster])], fleet.failures())
    time.sleep(AFTERMATH)
    made = writes(fleet.stage.plane) - before
    say(f"Writes: {dict(made)}")
    yield Row(f"{work}: ledger writes", made["elasticclusterledgers"])
    yield Row(f"{work}: status writes", made["elasticclusters/status"])
    yield Row(f"{work}: Events", made["events"])


def rest(bench: Bench, fleet: Fleet, cluster: str, seconds: float) -> Iterator[Row]:
    workers, shards = fleet.sizes[cluster]
    before, pids = writes(fleet.stage.plane), fleet.pids()
    fleet.swarm.reset()
    meter = Meter(pids)
    time.sleep(seconds)
    cpu = meter.percent_of_a_core()
    say(str(fleet.swarm.figures([cluster])))
    resident = {name: memory(pid).resident for name, pid in pids.items()}
    point = {"workers": workers, "shards": shards, "cpuPercent": cpu, "residentMiB": resident}
    bench.series.setdefault("sizes", []).append(point)
    made = writes(fleet.stage.plane) - before
    say(f"Writes: {dict(made)}")
    del made["leases"]
    work = f"{workers:,} workers at rest"
    yield Row(f"{work}: API writes, but for leader election", made.total())
    yield Row(f"{work}: CPU of the leader", cpu["leader"], "% of a core")
    yield Row(f"{work}: memory of the leader", resident["leader"], "MiB")


def growth(points: list[dict[str, Any]]) -> Iterator[Row]:
    by_size = {it["workers"]: it for it in points}
    if len(points) > 1:
        few, many = (by_size[it]["residentMiB"]["leader"] for it in (min(by_size), max(by_size)))
        each = 1_024 * (many - few) / (max(by_size) - min(by_size))
        work = f"From {min(by_size):,} workers to {max(by_size):,}: the leader's memory for each"
        yield Row(work, each, "KiB")
    for size in (it for it in by_size if 10 * it in by_size):
        for key, what, unit in (
            ("cpuPercent", "CPU", "% of a core"),
            ("residentMiB", "memory", "MiB"),
        ):
            few, many = (by_size[it][key]["leader"] for it in (size, 10 * size))
            work = f"Ten times the workers, {10 * size:,}: {what} of the leader"
            yield Row(work, many, unit, peer=(f"{size:,} workers", few))
