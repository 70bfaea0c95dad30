"""Runs the contenders' jobs side by side, and kills a pod of each once a minute."""

import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from benchmarks.training.contenders import CONTENDERS
from benchmarks.training.jobs import MOST, Job, Work
from benchmarks.training.pauses import await_recovery
from benchmarks.training.results import Results, close, failure, say

# By default, five failures within a minute of each other end the job.
WORK = Work("tiny", sleep=0.1, is_gated=False, settings={"tolerance": {"resetAfterSeconds": 30}})
MINUTE, STAGGER = 60, 15


def measure(options: Namespace, results: Results) -> None:
    jobs: dict[str, Job] = {}
    began, stopping, failed = time.time(), Event(), set(options.contenders)
    names = [k for k, it in CONTENDERS.items() if it.keeps_state and k in options.contenders]

    def record(name: str, outcome: dict[str, float] | str) -> None:
        results.add(["goodput", name], outcome, str(outcome))

    try:
        for name in names:
            try:
                jobs[name] = CONTENDERS[name].make_job(WORK)
                jobs[name].admit(MOST)
            except Exception as error:
                record(name, failure(error))
        # All of them import at once.
        for name, job in [*jobs.items()]:
            if isinstance(why := await_recovery(job, began, MOST, options.patience * 3), str):
                record(name, f"at its start, {why}")
                close(jobs.pop(name), has_failed=True)
        with ThreadPoolExecutor() as pool:
            try:
                # Each has minutes of its own, so that no two are recovering at once.
                delays = {name: place * STAGGER for place, name in enumerate(jobs)}
                runs = {
                    name: pool.submit(_run, name, job, delays[name], options.minutes, stopping)
                    for name, job in jobs.items()
                }
                for name, run in runs.items():
                    try:
                        record(name, outcome := run.result())
                        if outcome["kills"] == options.minutes:
                            failed.remove(name)
                    except Exception as error:
                        record(name, failure(error))
            finally:
                stopping.set()
    finally:
        with ThreadPoolExecutor() as pool:
            pool.map(lambda name: close(jobs[name], name in failed), jobs)


def _run(name: str, job: Job, delay: float, minutes: int, stopping: Event) -> dict[str, float]:
    start, kills = time.time() + delay, 0
    for minute in range(minutes):
        if stopping.wait(start + minute * MINUTE - time.time()):
            break
        ranks = job.steps.ranks()
        try:
            job.kill(ranks[(minute - 1) % len(ranks)])
            job.replace()
            kills += 1
        except ProcessLookupError as error:
            # It has not stepped since the last kill, or has ended.
            failure(error)
        say(f"goodput, {name}: {kills} kill(s) in minute {minute + 1}")
    seconds = minutes * MINUTE
    stopping.wait(start + seconds - time.time())
    progress = job.steps.progress(start, start + seconds)
    most_steps = seconds / WORK.sleep
    return progress | {
        "kills": kills,
        "share_of_samples": progress["batches"] / MOST / most_steps,
        "share_of_steps": progress["steps"] / most_steps,
    }
