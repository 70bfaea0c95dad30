"""The engine with no I/O, as engine.rs times it: placement, a heartbeat, and the ledger's size."""

import json
import subprocess
from collections.abc import Iterator

from benchmarks.scale.bench import Bench, example
from benchmarks.scale.report import Row


def run(bench: Bench) -> Iterator[Row]:
    command = [str(example("engine")), *bench.pick([], ["--small"])]
    figures = json.loads(subprocess.check_output(command))
    size = bench.pick("16,384 shards on 5,000 workers", "a small cluster")
    yield Row(f"Placement for {size}", figures["placementMilliseconds"], "ms")
    work = "The whole pass of the engine that seats them all and grants every shard"
    yield Row(work, figures["firstPassMilliseconds"], "ms")
    yield Row("A later pass, with nothing to store", figures["passMilliseconds"], "ms")

    costs = {int(workers): it for workers, it in figures["heartbeatNanoseconds"].items()}
    fewest, most = min(costs), max(costs)
    work, peer = f"A heartbeat in the engine, at {most:,} workers", f"at {fewest:,} workers"
    yield Row(work, costs[most], "ns", (peer, costs[fewest]))

    work = bench.pick("The ledger with every limit reached", "The ledger of a small cluster")
    yield Row(work, figures["ledgerBytes"] / 2**20, "MiB")
