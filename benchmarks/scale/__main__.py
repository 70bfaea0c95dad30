"""Measures what coordination costs at the stated limits, on a real API server with no kubelets."""

import argparse
import json
import resource
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.scale.bench import Bench, say
from benchmarks.scale.report import Row, table

# Each is a module here, with `run(bench)`, which yields rows, and perhaps `add_options(parser)`.
NAMES = [
    "large",
    "many",
    "stampede",
    "heartbeat",
    "cores",
    "strangers",
    "pods",
    "agent",
    "routing",
    "engine_rows",
]
SCENARIOS = {name: import_module(f"benchmarks.scale.{name}") for name in NAMES}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark scale", description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS, action="append", help="may be repeated")
    parser.add_argument("--small", action="store_true", help="just enough to see that it all runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the servers' logs here")
    parser.add_argument(
        "--heartbeat-timeout", type=int, default=10, metavar="S", help="of each cluster (10)"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="BINARY",
        help="another build to run in large and strangers, with its examples/swarm beside it",
    )
    for name, scenario in SCENARIOS.items():
        if hasattr(scenario, "add_options"):
            scenario.add_options(parser.add_argument_group(name, scenario.__doc__))
    return parser.parse_args()


def publish(rows: list[Row], bench: Bench) -> None:
    print(table(rows))
    if bench.options.json:
        figures = [asdict(row) | {"ratio": row.ratio} for row in rows]
        bench.options.json.write_text(json.dumps({"rows": figures} | bench.series, indent=2) + "\n")


def main() -> None:
    options = parse_options()
    # The servers inherit this. Each worker takes a socket at either end.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    with ExitStack() as stack:
        logs = options.logs or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        logs.mkdir(parents=True, exist_ok=True)
        bench = Bench(options, logs.resolve())
        rows: list[Row] = []
        # A scenario that fails does not take the earlier figures with it.
        stack.callback(publish, rows, bench)
        for name in options.only or SCENARIOS:
            say(f"Running {name}")
            for row in SCENARIOS[name].run(bench):
                say("  " + " | ".join(filter(None, row.cells())))
                rows.append(row)


if __name__ == "__main__":
    main()
