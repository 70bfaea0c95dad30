"""An ordinary script for torchrun: train.py DIRECTORY MODEL SLEEP [state]

With `state` it uses ec.State, and otherwise it keeps nothing. It crashes when DIRECTORY/crash-POD
appears, and leaves the CPU to others while DIRECTORY/rest exists.
"""

# ruff: noqa: E402
import time

BEGAN = time.time()

import itertools
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

import elastic_cluster as ec
import torch
import torch.distributed as dist

from benchmarks.training.workload import Log, learn, make_model, make_optimizer


def main(directory: Path, name: str, sleep: float, keeps_state: bool) -> None:
    pod = socket.gethostname()
    log, order_to_crash = Log(directory, pod), directory / f"crash-{pod}"
    log.mark("first-line", BEGAN)
    log.mark("imported")
    dist.init_process_group("gloo")
    log.mark("group")
    model = make_model(name)
    optimizer = make_optimizer(model)
    log.mark("model")
    state = None
    if keeps_state:
        state = ec.State(directory / "checkpoints", model=model, optimizer=optimizer)
        state.restore()
        log.mark("restored")
    replica = torch.nn.parallel.DistributedDataParallel(model)
    log.mark("ddp")

    for age in itertools.count():
        with state.step() if state else nullcontext():
            try:
                learn(name, replica, optimizer, sleep)
            except RuntimeError:
                log.mark("exception")
                raise
        log.step(state.steps if state else age + 1, age, dist.get_rank(), dist.get_world_size())
        if order_to_crash.exists():
            order_to_crash.unlink()
            raise RuntimeError("told to crash")
        while (directory / "rest").exists():
            time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], float(sys.argv[3]), sys.argv[4:] == ["state"])
