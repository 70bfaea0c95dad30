"""Takes one contender's jobs through the scenarios, one job at work at a time.

The exception is torchrun's default rendezvous, which sleeps for 30 s or more when a pod is missing.
Those sleeps overlap, and begin far enough apart that the jobs wake one after another.
"""

import random
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from benchmarks.training.contenders import CONTENDERS, Contender
from benchmarks.training.jobs import MOST, Job, Work
from benchmarks.training.results import Results, close, failure
from benchmarks.training.scenarios import SCENARIOS, Scenario, start
from benchmarks.training.steps import Recovery

STEP_SLEEP = 0.02
STAGGER_SECONDS = 6
# On top of the patience: 15 s until a silent pod counts as dead, and 30 s of last call.
SLEEP_SECONDS = 45
# Each takes about 2 GB.
MOST_JOBS_AT_ONCE = 5

Outcome = Recovery | str


def measure(options: Namespace, results: Results) -> None:
    def run_batch(model: str, name: str, jobs: int) -> None:
        contender, work = CONTENDERS[name], Work(model, STEP_SLEEP)
        scenarios = [it for it in SCENARIOS if it in options.scenarios]
        with closing(Batch(contender, work, jobs, options.patience)) as batch:
            for scenario in (it for it in scenarios if it not in contender.skips):
                for it in batch.measure(SCENARIOS[scenario]):
                    text = it if isinstance(it, str) else f"{it['pause']:.2f} s"
                    results.add(["pauses", model, name, scenario], it, text)

    # In turns, so that a change in the machine's speed falls on all alike.
    for _ in range(options.runs):
        for model in options.models:
            for name in (it for it in options.contenders if not CONTENDERS[it].sleeps):
                run_batch(model, name, 1)
    for done in range(0, options.runs, MOST_JOBS_AT_ONCE):
        for model in options.models:
            for name in (it for it in options.contenders if CONTENDERS[it].sleeps):
                run_batch(model, name, min(options.runs - done, MOST_JOBS_AT_ONCE))


class Batch:
    def __init__(self, contender: Contender, work: Work, count: int, patience: float) -> None:
        self._contender, self._work, self._count, self._patience = contender, work, count, patience
        self._jobs: list[Job] = []

    def measure(self, scenario: Scenario) -> list[Outcome]:
        outcomes: list[Outcome] = []
        try:
            self._bring_to(scenario.size_before)
            for outcome in self._play(scenario, self._sized(scenario.size_before)):
                outcomes.append(outcome)
        except Exception as error:
            outcomes += [failure(error)] * (self._count - len(outcomes))
            self.close(has_failed=True)
        return outcomes

    def close(self, has_failed: bool = False) -> None:
        while self._jobs:
            close(self._jobs.pop(), has_failed)

    def _sized(self, size: int) -> list[Job]:
        return [job for job in self._jobs if job.size == size]

    def _bring_to(self, size: int) -> None:
        """Resizes the jobs that have survived, and launches others in place of the rest."""
        resize = SCENARIOS["join" if size == MOST else "eviction"]
        list(self._play(resize, self._sized(resize.size_before)))
        for _ in range(2):
            while len(self._jobs) < self._count:
                self._jobs.append(self._contender.make_job(self._work))
            if size:
                list(self._play(start(size), self._sized(0)))
            if len(self._sized(size)) == self._count:
                return
        raise RuntimeError(f"no job of {size} would start")

    def _play(self, scenario: Scenario, jobs: list[Job]) -> Iterator[Outcome]:
        if not (self._contender.sleeps and scenario.size_after < MOST):
            for job in jobs:
                yield self._finish(scenario, job, self._begin(scenario, job), self._patience)
            return
        began: list[float] = []
        for job in jobs:
            time.sleep(STAGGER_SECONDS if began else 0)
            began.append(self._begin(scenario, job))
        for job, since in zip(jobs, began, strict=True):
            yield self._finish(scenario, job, since, self._patience + SLEEP_SECONDS)

    def _begin(self, scenario: Scenario, job: Job) -> float:
        if job.size:
            job.prepare()
            # So that the fault may come at any point of a step, or between two heartbeats.
            time.sleep(random.uniform(0, 0.3))
        return scenario.act(job)

    def _finish(self, scenario: Scenario, job: Job, since: float, patience: float) -> Outcome:
        outcome = await_recovery(job, since, scenario.size_after, patience)
        if isinstance(outcome, str):
            self._jobs.remove(job)
            close(job, has_failed=True)
        else:
            job.size = scenario.size_after
            job.rest()
        return outcome


def await_recovery(job: Job, since: float, size: int, patience: float) -> Outcome:
    # The times come from the job's log, so looking seldom costs no precision, and spares the CPU.
    looks = 0
    while True:
        time.sleep(0.2)
        exited = job.exits.last if job.exits else None
        if recovery := job.steps.recovery(since, size, job.work.steady, exited or 0):
            return recovery
        if time.time() > since + patience:
            return f"no recovery in {patience:g} s"
        looks += 1
        if looks % 25 == 0 and job.has_exited():
            return "all pods exit"
