"""Measures what faults cost a training job, under this operator, torchft and torchrun."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from harness.processes import ROOT

from benchmarks.training import cost, goodput, pauses, report
from benchmarks.training.contenders import CONTENDERS
from benchmarks.training.jobs import SOURCES
from benchmarks.training.results import Results
from benchmarks.training.scenarios import SCENARIOS

# An interrupted benchmark prints what it has, and the pauses can best spare a run.
PARTS = {"goodput": goodput.measure, "cost": cost.measure, "pauses": pauses.measure}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark training", description=__doc__)
    add = parser.add_argument

    def add_list(name: str, choices: list[str], default: list[str] | None = None) -> None:
        text = f"default: {' '.join(default or ['all'])}"
        add(name, nargs="+", choices=choices, default=default or choices, help=text)

    add_list("--parts", [*PARTS])
    add_list("--models", [*cost.TURNS])
    add_list("--contenders", [*CONTENDERS], [k for k, it in CONTENDERS.items() if it.keeps_state])
    add_list("--scenarios", [*SCENARIOS], ["kill", "join", "eviction"])
    add("--runs", type=int, default=5, help="for the pauses and the cost (default: 5)")
    add("--minutes", type=int, default=10, help="for goodput (default: 10)")
    add("--patience", type=int, default=45, help="seconds to wait for recovery (default: 45)")
    add(
        "--json",
        type=Path,
        metavar="FILE",
        default=ROOT / "target/training-benchmark.json",
        help="keeps every run's result, as it comes (default: target/training-benchmark.json)",
    )
    add("--tables", type=Path, metavar="FILE", help="only prints the tables of such a file")
    options = parser.parse_args()
    if min(options.runs, options.minutes, options.patience) < 1:
        parser.error("--runs, --minutes and --patience must be at least 1")
    if options.json.is_dir():
        parser.error(f"cannot write a file at {options.json}")
    return options


def main() -> None:
    options = parse_options()
    if options.tables:
        print(report.tables(json.loads(options.tables.read_text())))
        return
    options.json.parent.mkdir(parents=True, exist_ok=True)
    results = Results(options.json)
    # As pip would have. Pods cannot write there, and would compile them at every restart.
    subprocess.run([os.environ["EC_TORCH_PYTHON"], "-m", "compileall", "-q", *SOURCES], check=True)
    try:
        for part in options.parts:
            began = time.monotonic()
            PARTS[part](options, results)
            seconds = round(time.monotonic() - began)
            results.add(["seconds", part], seconds, str(seconds))
    finally:
        print(report.tables(results.parts))
        print(f"Every run's result is in {options.json}", file=sys.stderr)


if __name__ == "__main__":
    main()
