"""Times steps in a group of two: time_steps.py DIRECTORY PLAN

For each run, a rank forks one process for each variant. Those take short turns, so that a change in
the machine's speed falls on all alike. They are stopped in between, so that the threads of one do
not run in another's time. Rank 0 appends each run to DIRECTORY/runs.
"""

import gc
import json
import os
import random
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


def prepare(variant: str, run: dict[str, Any]) -> tuple[Any, Any]:
    model = make_model(run["model"])
    if variant == "torchft":
        address = socket.gethostbyname(socket.gethostname())
        replica = Replica(model, address, run["lighthouse"], run["heartbeat"])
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
    state = None
    if variant.endswith("State"):
        state = ec.State(directory / "checkpoints", model=model, optimizer=optimizer)
        state.restore()

    def time_steps(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            with state.step() if state else nullcontext():
                learn(run["model"], model, optimizer, run["sleep"])
        return (time.perf_counter() - began) / count

    def await_turn() -> None:
        dist.barrier()
        os.kill(os.getpid(), signal.SIGSTOP)
        dist.barrier()

    time_steps(UNTIMED_STEPS)
    result: dict[str, Any] = {"turns": []}
    for _ in range(run["turns"]):
        await_turn()
        result["turns"].append(time_steps(run["steps"]))
    await_turn()
    if state:
        began = time.perf_counter()
        state.save()
        result["checkpoint"] = time.perf_counter() - began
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
        if RANK == 0:
            with (directory / "runs").open("a") as runs:
                runs.write(json.dumps(result) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
