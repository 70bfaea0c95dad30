"""Measures how long a shard with 50 MB of state stands idle in a move, and after a kill."""

import argparse
import io
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import TextIO

from harness.processes import BINARY, ROOT, run
from local.harness import Run, manifest

MODES = ("PerWorker", "PerShard")
FILES = {
    "A move, with no state": 0,
    "A move, with 50 MB in one file": 1,
    "A move, with 50 MB in 1,000 files": 1000,
}


@contextmanager
def cluster(mode: str, files: int, standbys: int = 0) -> Iterator[Run]:
    """One shard on two workers."""
    command = ["env", f"PYTHONPATH={ROOT / 'sdk/python/src'}", sys.executable]
    command += [str(Path(__file__).with_name("shard.py")), str(files), *["commit"] * standbys]
    process, shards = {"mode": mode, "ready": "Reported"}, {"count": 1, "standbys": standbys}
    with tempfile.TemporaryDirectory() as directory:
        local = Run(Path(directory), manifest(command, 2, process=process, shards=shards))
        # Closing prints the run's output, which matters only if something has gone wrong.
        output: TextIO = sys.stderr
        try:
            local.settled(workers=2)
            yield local
            output = io.StringIO()
        finally:
            with redirect_stdout(output):
                local.close()


def move(local: Run) -> float:
    """Returns the time from the last holder's stop to the next one's start."""
    starts = local.notes("start")
    target = "demo-1" if starts[-1].worker == "demo-0" else "demo-0"
    run(BINARY, "move", "demo", 0, target, "--local", cwd=local.directory)
    start, stop = local.wait_for_notes("start", len(starts) + 1)[-1], local.notes("stop")[-1]
    if start.step != stop.step:
        raise RuntimeError(f"it stopped at step {stop.step}, and started at {start.step}")
    return float(start.time) - float(stop.time)


def moves(mode: str, count: int) -> dict[str, list[float]]:
    """The clusters take turns, so that a change in the machine's load reaches all alike."""
    with ExitStack() as stack:
        clusters = {name: stack.enter_context(cluster(mode, it)) for name, it in FILES.items()}
        rounds = [{name: move(it) for name, it in clusters.items()} for _ in range(count)]
    return {name: [it[name] for it in rounds] for name in FILES}


def kill(mode: str) -> float:
    """Each has a cluster of its own, so that none waits out the back-off of the one before."""
    with cluster(mode, files=1, standbys=1) as local:
        holder = local.wait_for_notes("copied", 3)[-1].worker
        (pod,) = (it["pod"] for it in local.state()["workers"] if it["name"] == holder)
        agent, killed = local.agent_of(pod), time.time()
        os.kill(agent, signal.SIGKILL)
        start = local.wait_for_notes("start", 2)[1]
        copied = [it for it in local.notes("copied") if it.worker == holder][-1]
    if start.worker == holder or int(start.step) < int(copied.step):
        raise RuntimeError(f"step {copied.step} of {holder} was copied, and then came {start}")
    return float(start.time) - killed


def figure(seconds: list[float]) -> str:
    middle, least, most = (f"{1000 * it(seconds):,.0f}" for it in (median, min, max))
    return f"{middle} ({least} to {most})"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark state", description=__doc__)
    parser.add_argument("--moves", type=int, default=10, help="of each kind (default: 10)")
    parser.add_argument("--kills", type=int, default=5, help="in each mode (default: 5)")
    options = parser.parse_args()
    if min(options.moves, options.kills) < 1:
        parser.error("--moves and --kills must be at least 1")

    columns = []
    for mode in MODES:
        print(f"Measuring {mode}", file=sys.stderr)
        kills = [kill(mode) for _ in range(options.kills)]
        columns.append(moves(mode, options.moves) | {"A kill, with 50 MB in one file": kills})
    print("| Idle, in ms: median (range) |", " | ".join(MODES), "|\n|---|---|---|")
    for row in columns[0]:
        print(f"| {row} |", " | ".join(figure(it[row]) for it in columns), "|")


if __name__ == "__main__":
    main()
