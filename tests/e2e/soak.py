"""Random faults against four clusters. Its name keeps it out of the tier: scripts/soak runs it.

The seed fixes the faults, their order and their lengths, but not how the clusters' timing falls.
"""

import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import pytest
from e2e.conftest import cluster_in_new_namespace
from e2e.soaking.changes import CHANGES, Changes
from e2e.soaking.faults import KILLS, LASTING, THROUGH_THE_API, Faults
from e2e.soaking.items import Items
from e2e.soaking.job import Job
from e2e.soaking.numbered import Numbered
from e2e.soaking.tenants import Tenants
from e2e.soaking.workload import SETTLING_SECONDS, Workload
from e2e.support.nodes import Nodes
from harness.processes import CommandError

SECONDS = 60 * int(os.environ["EC_SOAK_MINUTES"])
SEED = int(os.environ["EC_SOAK_SEED"])
LOOK_SECONDS = 2
# An Event, or the sight of a pod's end, can trail the start that it explains.
TRAILING_SECONDS = 15


def _namespace() -> Iterator:
    with cluster_in_new_namespace() as cluster:
        yield cluster


# A fixture for each, so that a failure shows what each namespace held.
named = pytest.fixture(_namespace, name="named")
ending = pytest.fixture(_namespace, name="ending")
ranked = pytest.fixture(_namespace, name="ranked")


def play_round(
    faults: Faults, changes: Callable[[], Changes], dice: random.Random, say
) -> list[str]:
    """A lasting fault, with a sudden one and a change in it, and a rest with another change.

    Returns those that found a victim and were not refused.
    """
    lasting = dice.choice(list(LASTING))
    has_api = lasting is not Faults.api_server_frozen
    within = [(dice.choice(KILLS + THROUGH_THE_API if has_api else KILLS), faults)]
    if has_api:
        within.insert(dice.randrange(2), (dice.choice(CHANGES), changes()))
    length, rest = dice.uniform(2, LASTING[lasting]), dice.uniform(0, 15)
    after = dice.choice(CHANGES), changes()
    names = " and ".join(step.__name__ for step, _ in within)
    say(f"{lasting.__name__} for {length:.0f} s, with {names}; then {after[0].__name__}")
    done = []

    def play(steps: list[tuple], seconds: float) -> None:
        began, moments = time.time(), sorted(dice.uniform(0, seconds) for _ in steps)
        for (step, subject), moment in zip(steps, moments, strict=True):
            time.sleep(max(0, began + moment - time.time()))
            attempt(step, subject)
        time.sleep(max(0, began + seconds - time.time()))

    def attempt(step: Callable, subject: object) -> None:
        try:
            stack.enter_context(step(subject) or nullcontext())
            done.append(step.__name__)
        except CommandError as error:
            say(f"  {step.__name__} missed: {str(error).strip().splitlines()[-1]}")

    with ExitStack() as stack:
        attempt(lasting, faults)
        play(within, length)
        stack.close()
        play([after], rest)
    return done


@contextmanager
def watched(loads: list[Workload], nodes: Nodes) -> Iterator[None]:
    """Has each workload look at its cluster all along, and not only between rounds."""

    def watch() -> None:
        while not ended.wait(LOOK_SECONDS):
            # A pod's directory can go while it is listed.
            with suppress(FileNotFoundError):
                nodes.keep_pod_logs()
            for load in loads:
                # The API server may be frozen, or a batch not there yet.
                with suppress(CommandError, AssertionError, OSError):
                    load.look()

    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            ended.set()
        watching.result()


def violations(loads: list[Workload]) -> list[str]:
    def find() -> list[str]:
        return [f"{load.name}: {it}" for load in loads for it in load.violations()]

    if not find():
        return []
    time.sleep(TRAILING_SECONDS)
    return find()


@pytest.mark.timeout(SECONDS + 6 * SETTLING_SECONDS)
def test_random_faults_break_no_promise(nodes, authority, cluster, named, ending, ranked):
    def say(text: str) -> None:
        print(f"\n{time.time() - began:6.0f} s  {text}", end="", flush=True)

    def changes() -> Changes:
        return Changes(tenants, [items, job], pick=dice.getrandbits(16))

    tenants, items, job = Tenants(named), Items(ending), Job(ranked)
    loads = [Numbered(cluster), tenants, job, items]
    for load in loads:
        load.apply()
    for load in loads:
        load.settle()
    began, dice, done = time.time(), random.Random(SEED), Counter()
    with watched(loads, nodes):
        try:
            while time.time() < began + SECONDS:
                faults = Faults(loads, nodes, authority, pick=dice.getrandbits(16))
                done.update(play_round(faults, changes, dice, say))
                assert violations(loads) == []
                for load in loads:
                    load.between_rounds()

            for load in loads:
                load.cluster.scale(load.workers)
            for load in loads:
                say(f"no more faults; finishing the {load.name}")
                load.finish()
        finally:
            found = violations(loads)
            report(loads, began, done, found)
    assert found == []
    assert done, "no fault found a victim"


def report(loads: list[Workload], began: float, done: Counter, found: list[str]) -> None:
    lines = {
        "seed": SEED,
        "seconds": round(time.time() - began),
        "faults": ", ".join(f"{count} {name}" for name, count in sorted(done.items())),
    }
    for load in loads:
        lines |= {f"{load.name}, {name}": value for name, value in load.figures(began).items()}
    lines["violations"] = len(found)
    print("\n", *(f"{name}: {value}" for name, value in lines.items()), *found, sep="\n")
