"""Every worker dials at the same instant, as when a whole site starts again."""

import time
from collections.abc import Iterator

from benchmarks.scale.bench import Bench
from benchmarks.scale.fleet import crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged
from benchmarks.scale.upheaval import aftermath

# The swarm is told of its workers one by one, and at least so fast.
TOLD_A_SECOND = 1_000


def run(bench: Bench) -> Iterator[Row]:
    names, workers = [f"herd{it}" for it in range(bench.pick(10, 2))], bench.pick(1_000, 3)
    lease = bench.options.heartbeat_timeout
    with staged(bench, "stampede") as stage, crewed(stage) as fleet:
        fleet.create(names, workers, workers, lease)
        start = time.monotonic() + fleet.workers() / TOLD_A_SECOND
        fleet.node.release(0, start)
        # They join over several epochs, and to spread the shards again takes minutes more.
        fleet.wait(
            "all to join",
            lambda: sum(it.active for it in fleet.swarm.census(names)) == fleet.workers(),
        )
        work = f"{fleet.workers():,} workers join at one instant"
        yield Row(f"{work}: until all are members", time.monotonic() - start, "s")
        yield from aftermath(work, fleet, lease, failures_before=0)
