"""The ranks of measure.py. Usage: timed.py cost|pause WIDTH BATCH"""

import sys
import time

BEGAN = time.time()

import elastic_cluster as ec  # noqa: E402
import torch  # noqa: E402
from kept import note  # noqa: E402
from one_gpu import DEVICE, IS_GPU, join_group  # noqa: E402
from torch import nn  # noqa: E402

WIDTH, BATCH = map(int, sys.argv[2:])


class Job:
    def __init__(self):
        self.inputs = torch.ones(BATCH, WIDTH, device=DEVICE)
        layers = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, device=DEVICE) for _ in range(6)))
        self.model = nn.parallel.DistributedDataParallel(layers)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-6)
        self.sampler = ec.ElasticSampler(10**9, 64)

    def state(self):
        objects = {"model": self.model, "optimizer": self.optimizer, "sampler": self.sampler}
        return ec.State("checkpoints", interval_seconds=3600, **objects)

    def learn(self):
        self.optimizer.zero_grad()
        self.model(self.inputs).mean().backward()
        self.optimizer.step()


def now():
    if IS_GPU:
        torch.cuda.synchronize()
    return time.time()


def cost():
    """Two models take turns, so that a machine that slows down affects both."""
    plain, kept = Job(), Job()
    state = kept.state()
    state.restore()
    for _ in range(20):
        began = now()
        for _ in range(10):
            plain.learn()
            plain.sampler.advance()
        between = now()
        for _ in range(10):
            with state.step():
                kept.learn()
        note("cost", plain=(between - began) / 10, kept=(now() - between) / 10)


def pause():
    grouped = now()
    job = Job()
    built = now()
    state = job.state()
    state.restore()
    note("start", began=BEGAN, grouped=grouped, built=built, restored=now())
    while True:
        with state.step():
            job.learn()
        note("step", at=now())
        time.sleep(0.02)


join_group()
{"cost": cost, "pause": pause}[sys.argv[1]]()
