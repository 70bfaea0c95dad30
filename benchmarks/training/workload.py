"""What all the training programs share: the models, a step's work, and the log."""

import os
import time
from pathlib import Path
from typing import Any

import torch

# The width and number of the layers. The second has 25.2 million parameters.
MODELS = {"tiny": (16, 1), "25M": (2048, 6)}
BATCH = 8


def make_model(name: str) -> Any:
    width, depth = MODELS[name]
    return torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(depth)))


def make_optimizer(model: Any) -> Any:
    return torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)


def learn(name: str, model: Any, optimizer: Any, sleep: float) -> None:
    """The sleep stands for a GPU's work. Spinning would take the CPU from starting processes."""
    optimizer.zero_grad()
    loss = model(torch.randn(BATCH, MODELS[name][0])).square().mean()
    time.sleep(sleep)
    loss.backward()
    optimizer.step()


class Log:
    """Appends to DIRECTORY/steps, which steps.py reads."""

    def __init__(self, directory: Path, pod: str) -> None:
        self._file = os.open(directory / "steps", os.O_WRONLY | os.O_APPEND)
        self._process = f"{pod} {os.stat('/proc/self/ns/pid').st_ino} {os.getpid()}"

    def mark(self, phase: str, when: float | None = None) -> None:
        self._write("mark", when or time.time(), phase)

    def step(self, number: int, age: int, rank: int, size: int, quorum: int = 0) -> None:
        self._write("step", time.time(), f"{number} {age} {rank} {size} {quorum}")

    def _write(self, kind: str, when: float, rest: str) -> None:
        os.write(self._file, f"{kind} {when} {self._process} {rest}\n".encode())
