"""The cost of a step while all is well, from time_steps.py in two pods under the agent."""

import json
import time
from argparse import Namespace
from contextlib import closing

from e2e.support.manifests import variables

from benchmarks.training.jobs import FEWEST, Json, Operator, Work
from benchmarks.training.pauses import STEP_SLEEP
from benchmarks.training.results import Results, close, failure
from benchmarks.training.torchft_jobs import QUIET, Lighthouse, Timing

# What each is compared with.
BASELINES = {
    "DDP": None,
    "DDP with State": "DDP",
    "torchft": "DDP",
    "FSDP2": None,
    "FSDP2 with State": "FSDP2",
}
# The default of State.
SAVE_INTERVAL = 60
WORK = Work("", STEP_SLEEP, is_gated=False, settings={"tolerance": {"maxFailures": 1}})
TURNS = {"tiny": {"turns": 6, "steps": 8}, "25M": {"turns": 10, "steps": 1}}


def measure(options: Namespace, results: Results) -> None:
    models = [model for _ in range(options.runs) for model in options.models]
    failed: set[str] = set()
    while models:
        job, has_failed = None, False
        try:
            job = Operator(WORK, preload=False, state=True)
            with closing(Lighthouse(job.directory, Timing())) as lighthouse:
                _start(job, models, lighthouse)
                for number in range(len(models)):
                    run = _await_run(job, number, options.patience * 4)
                    results.add(["cost", models.pop(0)], run, "done")
        except Exception as error:
            has_failed, why = True, failure(error)
            results.add(["cost", model := models.pop(0)], why, why)
            # A third try would only take the time of the other parts.
            if model in failed:
                models = [it for it in models if it != model]
            failed.add(model)
        finally:
            if job:
                close(job, has_failed)


def _start(job: Operator, models: list[str], lighthouse: Lighthouse) -> None:
    common = {
        "variants": [*BASELINES],
        "interval": SAVE_INTERVAL,
        "sleep": STEP_SLEEP,
        "lighthouse": lighthouse.url,
    }
    plan = [common | TURNS[it] | {"model": it, "timing": Timing().of_replica(it)} for it in models]
    program = ["-m", "benchmarks.training.time_steps", str(job.directory), json.dumps(plan)]
    (job.directory / "runs").touch()
    spec = job.pod_spec(program, variables(**QUIET), "TORCHFT")
    job.create_cluster(FEWEST, spec)


def _await_run(job: Operator, number: int, patience: float) -> Json:
    deadline = time.monotonic() + patience
    while len(lines := (job.directory / "runs").read_text().split("\n")[:-1]) <= number:
        if time.monotonic() > deadline:
            raise TimeoutError(f"no result in {patience:g} s")
        if job.namespace.get("elasticclusters/job").get("status", {}).get("phase") == "Failed":
            raise RuntimeError("the job has failed")
        time.sleep(2)
    return dict(json.loads(lines[number]))
