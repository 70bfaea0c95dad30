"""The job of tests/training/kept.py, with its cues, on a GPU. Usage: ddp|fsdp STEPS INTERVAL"""

import os
import sys
import time

IS_WARM = "torch" in sys.modules

import elastic_cluster as ec  # noqa: E402
import kept  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from kept import misbehave, note  # noqa: E402
from one_gpu import DEVICE, join_group  # noqa: E402


def make_job(kind=None, **place):
    with DEVICE:
        job = kept.Job(kind, **place)
    draw = job.noise.draw
    job.noise.draw = lambda: draw().to(DEVICE)
    return job


def read_gradient(optimizer, *_):
    optimizer.param_groups[0]["params"][0].grad.cpu()


def train(kind, steps, interval):
    join_group()
    job = make_job(kind)
    if kind == "ddp" and dist.get_rank() % 2:
        # So these ranks wait for a lost peer in a copy from the GPU, and the others in State.
        job.optimizer.register_step_pre_hook(read_gradient)
    state = ec.State("checkpoints", interval_seconds=interval, **job.objects())
    state.restore()
    note("start", step=state.steps, warm=IS_WARM)
    job.optimizer.register_step_post_hook(lambda *_: misbehave("optimizer", state.steps + 1))
    if os.path.exists("finish"):
        steps = state.steps + 3
    while state.steps < steps:
        with state.step():
            if os.path.exists("slow"):
                time.sleep(0.2)
            job.learn()
            note("step", step=state.steps + 1)
        if os.path.exists(cue := f"wait-{state.steps}"):
            note("waiting", step=state.steps)
            while os.path.exists(cue):
                time.sleep(0.02)
    state.save()

    weights, plain = job.weights(), make_job(rank=0, world_size=1)
    for _ in range(steps):
        plain.learn()
        plain.sampler.advance()
    note("done", error=(weights - plain.weights()).abs().max().item())
    dist.all_reduce(done := torch.ones(1, device=DEVICE))
    done.item()


train(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
