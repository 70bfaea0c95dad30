"""Times steps in a group of two: time_steps.py DIRECTORY PLAN

For each run, a rank forks one process for each variant. Those take short turns, so that a change in
the machine's speed falls on all alike. They are stopped in between, so that the threads of one do
not run in another's time. A last turn times the steps during one save in the background.
Rank 0 appends each run to DIRECTORY/runs.
"""

import gc
import json
import os
import random
import shutil
import signal
import socket
import sys
import time
import traceback
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import elastic_cluster as ec
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed.checkpoint
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from benchmarks.training.train_torchft import Replica
from benchmarks.training.workload import learn, make_model, make_optimizer

# The first step makes the optimizer's state, and in the second DDP arranges its buckets.
UNTIMED_STEPS = 2
RANK = int(os.environ["RANK"])


class Clock:
    """Stands still between turns. State saves by the clock, and would do so too often."""

    def __init__(self) -> None:
        self.ahead, self._real = 0.0, time.monotonic
        self._stopped_at: float | None = None
        time.monotonic = self._read

    def _read(self) -> float:
        return self._stopped_at or self._real() + self.ahead

    def await_turn(self) -> None:
        dist.barrier()
        self._stopped_at = self._read()
        os.kill(os.getpid(), signal.SIGSTOP)
        dist.barrier()
        self.ahead, self._stopped_at = self._stopped_at - self._real(), None


def prepare(variant: str, run: dict[str, Any]) -> tuple[Any, Any]:
    model = make_model(run["model"])
    if variant == "torchft":
        address = socket.gethostbyname(socket.gethostname())
        replica = Replica(model, address, run["lighthouse"], run["timing"])
        # Its store must live as long.
        replica.model.owner = replica
        return replica.model, replica.optimizer
    if variant.startswith("FSDP2"):
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for part in [*model, model]:
            fully_shard(part, mesh=mesh)
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    return model, make_optimizer(model)


def take_turns(variant: str, run: dict[str, Any], directory: Path) -> dict[str, Any]:
    store = f"file://{directory}/store"
    patience = timedelta(seconds=60)
    dist.init_process_group("gloo", store, patience, int(os.environ["WORLD_SIZE"]), RANK)
    model, optimizer = prepare(variant, run)
    state, checkpoints, clock = None, directory / "checkpoints", Clock()
    if variant.endswith("State"):
        state = ec.State(checkpoints, model=model, optimizer=optimizer)
        state.restore()

    def time_steps(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            with state.step() if state else nullcontext():
                learn(run["model"], model, optimizer, run["sleep"])
        return (time.perf_counter() - began) / count

    def is_saved() -> bool:
        seen = torch.tensor(int(any(checkpoints.glob("step-*"))))
        dist.all_reduce(seen)
        return bool(seen)

    time_steps(UNTIMED_STEPS)
    result: dict[str, list[float]] = {"turns": []}
    for _ in range(run["turns"]):
        clock.await_turn()
        result["turns"].append(time_steps(run["steps"]))
    clock.await_turn()
    if state:
        clock.ahead += run["interval"]
        result["saving"] = []
        while not is_saved():
            result["saving"].append(time_steps(1))
        result["saving"].append(time_steps(1))
    dist.barrier()
    return result


def fork(variant: str, run: dict[str, Any], directory: Path) -> int:
    directory.mkdir(parents=True, exist_ok=True)
    if process := os.fork():
        return process
    try:
        (directory / f"{RANK}.json").write_text(json.dumps(take_turns(variant, run, directory)))
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def measure(run: dict[str, Any], directory: Path) -> dict[str, Any]:
    variants = run["variants"]
    processes = {it: fork(it, run, directory / it) for it in variants}

    def wait_for(variant: str) -> None:
        status = os.waitpid(processes[variant], os.WUNTRACED)[1]
        if status and not os.WIFSTOPPED(status):
            sys.exit(f"{variant} has failed")

    for variant in variants:
        wait_for(variant)
    # The same on every rank.
    order = random.Random(directory.name)
    for _ in range(run["turns"] + 1):
        for variant in order.sample(variants, len(variants)):
            os.kill(processes[variant], signal.SIGCONT)
            wait_for(variant)
    return {it: json.loads((directory / it / f"{RANK}.json").read_text()) for it in variants}


def main(directory: Path, plan: list[dict[str, Any]]) -> None:
    gc.freeze()
    for number, run in enumerate(plan):
        result = measure(run, directory / f"run-{number}")
        for left in Path(os.environ["EC_STATE_DIR"]).iterdir():
            shutil.rmtree(left, ignore_errors=True)
        if RANK == 0:
            with (directory / "runs").open("a") as runs:
                runs.write(json.dumps(result) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
