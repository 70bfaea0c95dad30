"""Runs short items under `completion: OnSuccess` and as an Indexed Job, on the same nodes."""

import argparse
import os
import secrets
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from e2e.support.namespace import Namespace
from waiting import poll

NAME, WORKERS = "items", 2
# One append is one write, so the lines of concurrent items do not mix.
COMMAND = ["sh", "-c", 'echo "$EC_SHARD$JOB_COMPLETION_INDEX" >>/out/runs']

Json = dict[str, Any]


def pod_spec(directory: Path) -> Json:
    mount = {"name": "out", "mountPath": "/out"}
    work = {"name": "work", "image": "busybox:1.37", "command": COMMAND, "volumeMounts": [mount]}
    volume = {"name": "out", "hostPath": {"path": str(directory), "type": "Directory"}}
    return {"containers": [work], "volumes": [volume], "restartPolicy": "Never"}


def elastic_cluster(items: int, concurrency: int, pod: Json) -> Json:
    shards = {"count": items, "completion": "OnSuccess", "maxPerWorker": concurrency // WORKERS}
    spec = {
        "maxWorkers": WORKERS,
        "process": {"mode": "PerShard"},
        "shards": shards,
        "template": {"spec": pod},
    }
    return {"apiVersion": "elasticcluster.dev/v1", "kind": "ElasticCluster", "spec": spec}


def indexed_job(items: int, concurrency: int, pod: Json) -> Json:
    spec = {
        "completionMode": "Indexed",
        "completions": items,
        "parallelism": concurrency,
        "template": {"spec": pod},
    }
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}


Contender = Callable[[int, int, Json], Json]
CONTENDERS: dict[str, Contender] = {"ElasticCluster": elastic_cluster, "Job": indexed_job}


@contextmanager
def workplace() -> Iterator[tuple[Namespace, Path]]:
    """A namespace, and a directory that the pods of every node can write to."""
    namespace = Namespace(f"items-{secrets.token_hex(4)}")
    directory = Path(os.environ["EC_CLUSTER_DIR"], "log", namespace.name)
    directory.mkdir()
    namespace.make()
    try:
        yield namespace, directory
    finally:
        # Removing pods takes CPU, which the next run must not have to share.
        namespace.remove()
        poll("the pods to go", lambda: not namespace.pods(), seconds=900)
        shutil.rmtree(directory)


def wait_until_complete(namespace: Namespace, kind: str, items: int) -> None:
    """By a watch, since polling would take CPU from the items."""
    deadline = time.monotonic() + 120 + 5 * items
    # In several waits, since the harness limits how long one command may take.
    wait = ("wait", f"{kind}/{NAME}", "--for=condition=Complete", "--timeout=5m")
    while (result := namespace.kubectl(*wait, check=False)).returncode:
        if "timed out" not in result.stderr or time.monotonic() > deadline:
            sys.exit(f"The {kind} did not complete: {result.stderr}")


def measure(kind: str, items: int, concurrency: int) -> float:
    """The seconds from `kubectl apply` to the condition `Complete`."""
    with workplace() as (namespace, directory):
        manifest = CONTENDERS[kind](items, concurrency, pod_spec(directory))
        began = time.monotonic()
        namespace.apply(manifest | {"metadata": {"name": NAME}})
        wait_until_complete(namespace, kind, items)
        seconds = time.monotonic() - began
        runs = Counter(map(int, (directory / "runs").read_text().split()))
    if wrong := {item: runs[item] for item in {*range(items), *runs} if runs[item] != 1}:
        sys.exit(f"Under the {kind}, these items did not run exactly once: {wrong}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark items", description=__doc__)
    parser.add_argument("--only", choices=CONTENDERS, action="append", help="may be repeated")
    parser.add_argument("--items", type=int, default=1000, help="up to 16384 (default: 1000)")
    parser.add_argument(
        "--concurrency", type=int, default=8, help="items at a time, an even number (default: 8)"
    )
    options = parser.parse_args()
    if not 1 <= options.items <= 16_384:
        parser.error("it takes 1 to 16384 items")
    if options.concurrency < WORKERS or options.concurrency % WORKERS:
        parser.error(f"the concurrency must be a multiple of the {WORKERS} workers")

    seconds = {}
    for kind in options.only or CONTENDERS:
        print(f"Running {options.items} items as the {kind}", file=sys.stderr)
        # An operator that has just been installed waits some seconds before its first grant.
        measure(kind, WORKERS, options.concurrency)
        seconds[kind] = measure(kind, options.items, options.concurrency)

    print("| | From apply to Complete | Items a second |\n|---|---|---|")
    for kind, taken in seconds.items():
        print(f"| {kind} | {taken:.1f} s | {options.items / taken:.1f} |")
    if len(seconds) == len(CONTENDERS):
        ratio = seconds["Job"] / seconds["ElasticCluster"]
        print(f"\nEach item ran once. The ElasticCluster ran {ratio:.1f} times as many a second.")


if __name__ == "__main__":
    main()
