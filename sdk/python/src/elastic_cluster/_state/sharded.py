"""State that is spread over the ranks as DTensors, as under FSDP2.

No rank can save it alone, so they agree between steps on whether to write, and whether to stop.
"""

import atexit
import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch.distributed as dist

from .._stop import exit_as_stopped
from .._transport import has_agent, log
from . import group
from .checkpoints import Checkpoints
from .commits import Commits, offer
from .held import pod_directory
from .objects import Objects, Snapshot
from .periodic import Periodic
from .sigterm import catch_sigterm
from .timing import BusyTime
from .votes import Votes


class Sharded:
    def __init__(
        self, objects: Objects, directory: Path | None, interval: float, busy: BusyTime
    ) -> None:
        self._objects, self._busy, self._process = objects, busy, os.getpid()
        self._disk = disk = Checkpoints(directory, interval) if directory else None
        in_pod = pod_directory(directory, is_sharded=True)
        mine = (disk.newest() if disk else 0, offer(in_pod) if in_pod else None)
        self._run, met = group.meet(objects, mine)
        (self._on_disk, *_), offers = zip(*met, strict=True)
        self._pods = Commits(objects, self._run, offers, interval) if all(offers) else None
        if disk:
            self._refuse_unshared(disk)
            # Writing has collectives of its own, which must not come between those of a step.
            self._writers = dist.new_group(backend="gloo")
        elif not self._pods and has_agent():
            raise ValueError("a sharded model needs a directory, since a pod has no EC_STATE_DIR")
        elif not self._pods and group.rank() == 0:
            log.warning("with no directory and no agent, State keeps nothing")

        is_from_pods = self._pods is not None and self._pods.restore(self._on_disk)
        if disk and self._on_disk and not is_from_pods:
            objects.load(disk.read(self._on_disk, objects))
        if disk and self._on_disk < objects.steps:
            disk.count_from_newest()
        self._votes, self._stop = Votes(), catch_sigterm()
        atexit.register(self._exit)

    def begin_step(self) -> None:
        if not self._votes.is_time():
            return
        with self._busy.waiting():
            stops, pods_due, pods_busy, disk_due, disk_busy = self._votes.any_rank(
                self._stop.requested, *_due_and_busy(self._pods), *_due_and_busy(self._disk)
            )
        if stops:
            self._save_for_successors()
            exit_as_stopped()
        self._begin_writing(to_pods=pods_due and not pods_busy, to_disk=disk_due and not disk_busy)

    def begin_update(self) -> None:
        pass

    def finishing_step(self) -> AbstractContextManager[None]:
        return nullcontext()

    def leave_step(self) -> None:
        pass

    def save(self) -> None:
        store = self._disk or self._pods
        self._wait(store)
        self._begin_writing(to_pods=store is self._pods, to_disk=True)
        self._wait(store)

    def _wait(self, store: Periodic | None) -> None:
        """Until no rank is writing there."""
        if store:
            store.wait()
        group.any_rank(False)

    def _begin_writing(self, *, to_pods: bool, to_disk: bool) -> None:
        steps = self._objects.steps
        pods = self._pods if to_pods and self._pods and self._pods.newest() < steps else None
        disk = self._disk if to_disk and self._on_disk < steps else None
        if not (pods or disk):
            return
        began, snapshot = time.monotonic(), self._snapshot(copy=True)
        if pods:
            pods.begin(snapshot, began, must_succeed=self._disk is None)
        if disk:
            self._write(disk, snapshot)

    def _save_for_successors(self) -> None:
        """The pods come first, since the grace may end before the disk is written."""
        steps, snapshot = self._objects.steps, self._snapshot(copy=False)
        if self._pods:
            self._wait(self._pods)
            try:
                if self._pods.newest() < steps:
                    self._pods.write(snapshot)
            except OSError as error:
                log.warning("step %d could not be saved in EC_STATE_DIR: %s", steps, error)
        if self._disk:
            self._disk.wait()
            if self._on_disk < steps:
                self._write(self._disk, snapshot)
        # A rank that ended sooner could have the others killed as they write.
        self._wait(self._disk)

    def _snapshot(self, *, copy: bool) -> Snapshot:
        snapshot = self._objects.capture()
        self._objects.refuse_unrestorable(snapshot)
        return snapshot.on_cpu(copy=copy)

    def _write(self, disk: Checkpoints, snapshot: Snapshot) -> None:
        draft, self._on_disk = disk.draft(snapshot.steps, self._run), snapshot.steps
        disk.in_background(lambda: disk.write(snapshot, draft, self._writers))

    def _refuse_unshared(self, disk: Checkpoints) -> None:
        probe = disk.draft(0, self._run)
        if group.rank() == 0:
            probe.mkdir()
        group.any_rank(False)
        seen = group.gather(probe.exists())
        if group.rank() == 0:
            probe.rmdir()
        if not all(seen):
            raise OSError(
                f"a sharded model needs a directory that all pods share, or None, and rank"
                f" {seen.index(False)} does not see what rank 0 writes in {disk.directory}"
            )

    def _exit(self) -> None:
        if os.getpid() != self._process:
            return
        if self._pods:
            self._pods.abandon()
        if self._disk:
            self._disk.wait()


def _due_and_busy(store: Periodic | None) -> tuple[bool, bool]:
    return (store.is_due(), store.is_writing()) if store else (False, False)
