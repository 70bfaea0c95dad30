"""Keeps sharded state in the pods, so that a whole save outlasts the loss of any one of them.

The agents copy each pod's directory to another pod. A save is *safe* once every pod's copy has it,
and only then is the safe one before it dropped.
"""

import json
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist

from .._transport import AgentError, call, is_supervised, log
from . import group, resharding
from .objects import Objects, Snapshot, is_shard
from .periodic import Periodic
from .pieces import Inventory, Pieces, Save

# A commit begins this many times its own duration after the last, so it takes 2% of the time.
PACE = 50
SHORTEST_INTERVAL = 2.0
# Until a commit has been timed. It allows for the optimizer's state, which may not exist yet.
PARAMETER_BYTES_A_SECOND = 50e6

# What names a rank's pod, and the pieces there.
Offer = tuple[tuple[str | None, Path], Inventory]


def offer(directory: Path) -> Offer:
    return (os.environ.get("EC_WORKER"), directory), Pieces(directory).inventory()


class Commits(Periodic):
    def __init__(
        self, objects: Objects, run: str, offers: Sequence[Offer], longest_interval: float
    ) -> None:
        pods, self._inventories = zip(*offers, strict=True)
        _, directory = pod = pods[group.rank()]
        self._objects, self._run, self._pieces = objects, run, Pieces(directory)
        self._rank, self._size = group.rank(), group.size()
        self._speaks_for_pod, self._is_lone = pods.index(pod) == self._rank, len(set(pods)) == 1
        # Its collectives must not come between those of a step, or of a checkpoint.
        self._gloo = dist.new_group(backend="gloo")
        self._in_torch = threading.Lock()
        self._newest: Save | None = None
        self._safe: Save | None = None
        self._problem: str | None = None

        self._longest_interval = longest_interval
        shares = [it.to_local() if is_shard(it) else it for it in objects.parameters()]
        super().__init__(self._paced(sum(it.nbytes for it in shares) / PARAMETER_BYTES_A_SECOND))

    def restore(self, on_disk: int) -> bool:
        """Loads the newest whole save, unless the disk has a later step."""
        found: Inventory = {}
        for inventory in self._inventories:
            for save, numbers in inventory.items():
                found.setdefault(save, set()).update(numbers)
        whole = sorted(save for save, numbers in found.items() if len(numbers) == save.size)
        steps = max(on_disk, whole[-1].steps if whole else 0)
        if found and (latest := max(found)).steps > steps and self._rank == 0:
            _report_missing(latest, found[latest], steps)
        if not whole or whole[-1].steps < steps:
            return False

        self._safe, self._newest = whole[0], whole[-1]
        # What the pod has inherited, or saved as it stopped, may be in no copy yet.
        copied: Future[str | None] = Future()
        threading.Thread(target=lambda: copied.set_result(self._copy()), daemon=True).start()
        held = [it.get(self._newest, set()) for it in self._inventories]
        snapshot = resharding.read(self._newest, self._pieces, held, self._objects, self._gloo)
        self._objects.load(snapshot)
        self.in_background(lambda: self._settle(copied.result()))
        return True

    def newest(self) -> int:
        """The steps of the newest whole save, or 0. All ranks agree while none is writing."""
        return self._newest.steps if self._newest else 0

    def write(self, snapshot: Snapshot) -> None:
        """Enough for a planned stop, after which the agent hands the directory on."""
        self._pieces.write(self._save_of(snapshot), self._rank, snapshot)

    def begin(self, snapshot: Snapshot, began: float, *, must_succeed: bool) -> None:
        """Every rank calls it. `began` is when the copying of the snapshot did."""
        # So that the memory is freed before the wait for the agents.
        snapshots, save = [snapshot], self._save_of(snapshot)

        def commit() -> None:
            error: Exception | None = None
            with self._in_torch:
                try:
                    self.write(snapshots.pop())
                except OSError as failure:
                    error = failure
                is_whole = not self._any_rank(error is not None)
            if is_whole:
                self._newest = save
                self._settle(self._copy())
            else:
                self._drop_the_rest()
            self._interval = self._paced(time.monotonic() - began)
            if error and must_succeed:
                raise error
            if error:
                self._warn("EC_STATE_DIR cannot be written", error)

        self.in_background(commit)

    def abandon(self) -> None:
        """A thread that returns from PyTorch while the interpreter ends aborts the process."""
        self._in_torch.acquire()

    def _copy(self) -> str | None:
        """Has the agent copy the pod's directory. Returns what went wrong."""
        if not self._speaks_for_pod:
            return None
        try:
            is_copied = commit_directory(wait=not self._is_lone)
        except AgentError as error:
            return str(error)
        return None if is_copied or self._is_lone else "no other pod took it"

    def _settle(self, problem: str | None) -> None:
        with self._in_torch:
            if not self._any_rank(problem is not None) or self._is_lone:
                self._safe = self._newest
        self._warn(problem and "this pod's state has no new copy", problem)
        self._drop_the_rest()

    def _drop_the_rest(self) -> None:
        if self._speaks_for_pod and self._pieces.drop_all_but({self._safe, self._newest}):
            # Or the last version, and its copy, would still take up their room.
            with suppress(AgentError):
                commit_directory(wait=False)

    def _warn(self, problem: str | None, cause: object) -> None:
        """Once, for as long as it lasts."""
        if problem and problem != self._problem:
            log.warning("%s, so the loss of a pod will cost more steps: %s", problem, cause)
        self._problem = problem

    def _any_rank(self, flag: bool) -> bool:
        votes = torch.tensor([int(flag)], device="cpu")
        dist.all_reduce(votes, group=self._gloo)
        return bool(votes.item())

    def _save_of(self, snapshot: Snapshot) -> Save:
        return Save(snapshot.steps, self._run, self._size)

    def _paced(self, duration: float) -> float:
        return min(self._longest_interval, max(SHORTEST_INTERVAL, PACE * duration))


def commit_directory(*, wait: bool) -> bool:
    """Whether another pod has the version. Nothing in the directory may change meanwhile."""
    if not is_supervised():
        return False
    answer = call("POST", "state-directory/commit", timeout=None, wait="true" if wait else None)
    return bool(json.loads(answer)["copied"])


def _report_missing(save: Save, numbers: set[int], steps: int) -> None:
    found = f"the pods have the shards of only {len(numbers)} of {save.size} ranks for step"
    if steps:
        log.warning("%s %d, so training goes on from step %d", found, save.steps, steps)
    else:
        log.error(
            "THE TRAINING STATE IS LOST: %s %d, and there is no whole save or checkpoint,"
            " so training starts again from step 0",
            found,
            save.steps,
        )
