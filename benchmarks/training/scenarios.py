"""What is done to a job. Each action returns when it was done."""

import time
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.training.jobs import FEWEST, MOST, Job


class Scenario(NamedTuple):
    size_before: int
    size_after: int
    act: Callable[[Job], float]


def start(size: int) -> Scenario:
    return Scenario(0, size, lambda job: job.admit(size))


def crash(job: Job) -> float:
    order, ordered = job.directory / f"crash-{job.steps.ranks()[-1].pod}", time.time()
    order.touch()
    return ordered


# In an order that leaves a job at the size that the next one needs, where that can be.
SCENARIOS = {
    "start": start(MOST),
    "crash": Scenario(MOST, MOST, crash),
    "kill": Scenario(MOST, FEWEST, lambda job: job.kill(job.steps.ranks()[-1])),
    "join": Scenario(FEWEST, MOST, lambda job: job.admit(1)),
    "eviction": Scenario(MOST, FEWEST, lambda job: job.evict(job.steps.ranks()[-1])),
    "kill-rank-0": Scenario(MOST, FEWEST, lambda job: job.kill(job.steps.ranks()[0])),
}
