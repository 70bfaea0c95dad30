"""A small job that uses `ec.State`, and misbehaves on cue.

Usage: kept.py ddp|fsdp STEPS INTERVAL [DIRECTORY|None]

A file such as `kill-backward-4-0` has rank 0 do that once, in the backward pass of step 4. The
ranks wait after step N while there is a file `wait-N`, and save there if there is a `save-N`.
`slow-R` slows rank R for as long as it is there. Ranks that find `finish` as they start take three
more steps.
At the end, the weights are compared with those of a plain loop in one process.
"""

import ctypes
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import elastic_cluster as ec
import torch
import torch.distributed as dist
from elastic_cluster._state import commits, pieces
from torch import nn

SAMPLES, BATCH = 50, 12


def note(event, **fields):
    fields |= {"rank": os.environ.get("RANK", 0), "size": os.environ.get("WORLD_SIZE", 1)}
    fields |= {"epoch": os.environ.get("EC_EPOCH"), "pid": os.getpid(), "agent": agent()}
    with open("journal", "a") as journal:
        journal.write(" ".join([event, *(f"{k}={v}" for k, v in fields.items())]) + "\n")


def agent():
    """Under `local`, the process that stands for the pod. A guard is between it and the rank."""
    if "EC_AGENT_URL" in os.environ:
        return int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1])


def held():
    """How many files the pod's directory has."""
    return sum(len(files) for *_, files in os.walk(os.environ.get("EC_STATE_DIR", "")))


def kill():
    for pid in filter(None, [agent(), os.getpid()]):
        os.kill(pid, signal.SIGKILL)


def hang():
    """Locks a mutex twice, which no signal interrupts."""
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)


def fail():
    raise RuntimeError("as the test asked")


def term():
    os.kill(os.getpid(), signal.SIGTERM)
    # Time in which a save that did not wait for the step's end would be made.
    time.sleep(0.3)


def misbehave(moment, step):
    for fault in (kill, hang, fail, term):
        for when in (step, "next"):
            cue = Path(f"{fault.__name__}-{moment}-{when}-{os.environ.get('RANK', 0)}")
            if cue.exists():
                cue.unlink()
                fault()


def copy_as_an_agent_would(*, wait):
    """To `POD-copy`, which changes at once or not at all, unless there is a file `POD-refused`."""
    pod = os.environ["EC_STATE_DIR"]
    if os.path.exists(f"{pod}-refused"):
        return False
    version = shutil.copytree(pod, f"{pod}-{time.time_ns()}", copy_function=os.link)
    os.symlink(version, f"{version}-link")
    os.replace(f"{version}-link", f"{pod}-copy")
    return True


def follow_commits():
    """Adds the moments `write`, `written`, `copied` and `dropped` to a commit of sharded state."""
    write, step = pieces.Pieces.write, 0
    commit = commits.commit_directory
    if not agent():
        # However slow the machine, nothing is committed sooner than the test asks.
        commit, commits.SHORTEST_INTERVAL = copy_as_an_agent_would, float("inf")

    def write_on_cue(self, save, *rest):
        nonlocal step
        misbehave("write", step := save.steps)
        write(self, save, *rest)

    def commit_on_cue(*, wait):
        misbehave("written" if wait else "dropped", step)
        is_copied = commit(wait=wait)
        if wait and is_copied:
            note("copied", step=step)
            misbehave("copied", step)
        return is_copied

    pieces.Pieces.write, commits.commit_directory = write_on_cue, commit_on_cue


class Noise:
    """Changes in the forward pass, before the optimizer's step."""

    def __init__(self):
        self.generator = torch.Generator().manual_seed(1)

    def draw(self):
        return torch.randn(4, generator=self.generator) / 10

    def state_dict(self):
        return {"generator": self.generator.get_state()}

    def load_state_dict(self, state):
        misbehave("restore", 0)
        self.generator.set_state(state["generator"])


class Job:
    def __init__(self, kind=None, **place):
        torch.manual_seed(0)
        self.inputs, self.targets = torch.randn(SAMPLES, 4), torch.randn(SAMPLES, 2)
        self.model = nn.Sequential(nn.Linear(4, 7), nn.Tanh(), nn.Linear(7, 2))
        if kind in ("fsdp", "hsdp"):
            from torch.distributed.fsdp import fully_shard
            from torch.distributed.tensor import Shard, init_device_mesh

            options = {}
            if kind == "hsdp":
                shape, names = (2, dist.get_world_size() // 2), ("replicas", "shards")
                options["mesh"] = init_device_mesh("cpu", shape, mesh_dim_names=names)
                options["shard_placement_fn"] = lambda it: Shard(1) if it.shape == (7, 4) else None
            fully_shard(self.model[0], **options)
            fully_shard(self.model, **options)
        elif kind:
            self.model = nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.02)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.95)
        self.sampler, self.noise = ec.ElasticSampler(SAMPLES, BATCH, **place), Noise()

    def objects(self):
        names = ["model", "optimizer", "schedule", "sampler", "noise"]
        return {name: getattr(self, name) for name in names}

    def learn(self):
        step, batch = self.sampler.step + 1, next(iter(self.sampler))
        self.optimizer.zero_grad()
        outputs = self.model(self.inputs[batch] + self.noise.draw())
        outputs.register_hook(lambda _: misbehave("backward", step))
        loss = nn.functional.mse_loss(outputs, self.targets[batch])
        (loss * self.sampler.loss_weight).backward()
        self.optimizer.step()
        self.schedule.step()

    def weights(self):
        whole = [getattr(it, "full_tensor", it.detach)() for it in self.model.parameters()]
        return torch.cat([it.flatten() for it in whole])


def train(kind, steps, interval, directory="checkpoints"):
    misbehave("start", 0)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    job = Job(kind if dist.is_initialized() else None)
    follow_commits()
    state = ec.State(directory, interval_seconds=interval, **job.objects())
    state.restore()
    note("start", step=state.steps, held=held())
    job.optimizer.register_step_post_hook(lambda *_: misbehave("optimizer", state.steps + 1))
    if os.path.exists("finish"):
        steps = state.steps + 3
    while state.steps < steps:
        with state.step():
            if os.path.exists(f"slow-{os.environ.get('RANK')}"):
                time.sleep(0.2)
            job.learn()
            if kind == "ddp-logging":
                dist.all_reduce(torch.ones(1))
            note("step", step=state.steps + 1)
        if os.path.exists(f"save-{state.steps}"):
            state.save()
        misbehave("between", state.steps)
        if os.path.exists(cue := f"wait-{state.steps}"):
            note("waiting", step=state.steps)
            while os.path.exists(cue):
                time.sleep(0.02)
    if directory:
        state.save()

    weights, plain = job.weights(), Job(rank=0, world_size=1)
    for _ in range(steps):
        plain.learn()
        plain.sampler.advance()
    note("done", error=(weights - plain.weights()).abs().max().item())
    if dist.is_initialized():
        dist.barrier()


if __name__ == "__main__":
    directory = [None if it == "None" else it for it in sys.argv[4:]]
    train(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), *directory)
    # With gloo, a group that is freed along with its model can deadlock.
    os._exit(0)
