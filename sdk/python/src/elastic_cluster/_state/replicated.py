"""State that every rank has all of, as under DDP.

Nothing is copied and nothing agreed while all is well. Until its optimizer steps, a rank still has
the state that the step began with, so any rank can save by itself as its process ends.
"""

import atexit
import os
import pickle
import sys
import threading
import uuid
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from .._calls import assignment
from .._transport import AgentError, call, is_supervised, log
from . import group
from .checkpoints import Checkpoints
from .gpu import Gpu
from .held import Held
from .objects import Objects, Snapshot
from .sigterm import exit_on_sigterm
from .timing import BusyTime

# Among a held snapshot's pickles, the name of the run that saved it. No object has this name.
RUN = "saved by"


class Replicated:
    def __init__(
        self, objects: Objects, directory: Path | None, interval: float, busy: BusyTime
    ) -> None:
        self._objects, self._process, self._is_first = objects, os.getpid(), group.rank() == 0
        self._held = Held.of_this_pod(directory)
        self._checkpoints = Checkpoints(directory, interval) if directory else None
        # Held while the state is being changed, and while it is being saved.
        self._lock = threading.RLock()
        # The objects as the unfinished step began: all if `_copies`, or else the small ones.
        self._before: Snapshot | None = None
        self._copies, self._is_torn, self._is_locked = not objects.optimizers, False, False
        self._collectives_at_update = self._saved = 0

        parameters = objects.parameters()
        self._gpu = next((Gpu(it.device) for it in parameters if it.is_cuda), None)
        self._restore()
        self._restored = objects.steps
        if self._gpu:
            self._gpu.mark_whole()
        self._has_peers = group.size() > 1
        if self._has_peers and (trained := [it for it in parameters if it.requires_grad]):
            busy.follow_backward_passes(trained[-1])
        exit_on_sigterm(self._lock, lambda: self._save_for_successors(has_raised=False))
        atexit.register(self._exit)
        if self._held and is_supervised():
            call("POST", "stop-grace")

    def begin_step(self) -> None:
        objects = self._objects
        with self._lock:
            self._before, self._is_torn = None, False
            # Not in the first step, which the whole restart waits for.
            disk = self._checkpoints if self._is_first and objects.steps > self._restored else None
            if disk and not disk.is_writing() and disk.is_due():
                snapshot = self._copy()
                # Not in the run's name, or the others would leave this step to a rank that may die.
                if draft := disk.claim(snapshot.steps, uuid.uuid4().hex):
                    disk.in_background(lambda: disk.write(snapshot, draft))
            if self._copies:
                self._before = self._copy()
            elif len(objects.others) == len(objects.samplers):
                # They have no tensors, and the search for those is most of a capture's time.
                pickles = [pickle.dumps(it.state_dict(), protocol=4) for it in objects.samplers]
                by_name = dict(zip(objects.others, pickles, strict=True))
                self._before = Snapshot(objects.steps, by_name, {})
            else:
                with self._reading():
                    self._before = objects.capture(objects.others)

    def begin_update(self) -> None:
        if self._is_locked or self._copies:
            return
        self._lock_for_change()
        self._is_torn = True
        if self._has_peers:
            self._collectives_at_update = group.collectives()

    def finishing_step(self) -> AbstractContextManager[object]:
        if not self._is_locked:
            self._lock_for_change()
        elif self._has_peers and group.collectives() != self._collectives_at_update:
            self._copies = True
            log.warning(
                "a collective follows the optimizer's step inside state.step(), so the state"
                " is copied at each step from now on: move it after the block to avoid that"
            )
        self._before, self._is_torn = None, False
        if self._gpu:
            self._gpu.mark_whole()
        return self._lock

    def leave_step(self) -> None:
        # A rank that is saving for a stop waits here, and prints no error about a peer that left.
        if not self._is_locked:
            self._lock.acquire()
        self._is_locked = False
        self._lock.release()

    def save(self) -> None:
        if self._checkpoints is None:
            raise RuntimeError("save() needs a State with a directory")
        with self._lock:
            self._checkpoints.wait()
            if self._is_first:
                if self._is_torn:
                    raise RuntimeError("the last step failed after its optimizer had begun")
                self._write(self._checkpoints)
        group.any_rank(False)
        self._saved = self._objects.steps

    def _lock_for_change(self) -> None:
        if self._gpu and self._has_peers:
            self._gpu.await_collectives()
        self._lock.acquire()
        self._is_locked = True

    def _restore(self) -> None:
        held, disk = self._held, self._checkpoints
        snapshot = held.read(newest) if held and (newest := held.newest()) else None
        # Two runs may have come to one step by different ways.
        mine = (snapshot.steps, snapshot.pickles.pop(RUN, b"")) if snapshot else (0, b"")
        self._run, offers = group.meet(self._objects, (mine, disk.newest() if disk else 0))
        in_pods, on_disk = zip(*offers, strict=True)
        counts = Counter(in_pods)
        best = max(counts, key=lambda it: (it[0], counts[it]))
        if not (steps := max(best[0], *on_disk)):
            return
        # A pod's own directory is read sooner than a shared one.
        if best[0] == steps:
            holders = [rank for rank, it in enumerate(in_pods) if it == best]
            snapshot = self._off_file(snapshot) if snapshot and mine == best else None
        else:
            holders = [on_disk.index(steps)]
            snapshot = disk.read(steps, self._objects) if disk and group.rank() in holders else None
        self._objects.load(group.spread(snapshot, holders))
        if disk and on_disk[0] < steps:
            disk.count_from_newest()

    def _off_file(self, snapshot: Snapshot) -> Snapshot:
        """Copies the mapped tensors that their objects would keep, and not copy themselves."""
        copying = self._objects.modules | (self._objects.optimizers if self._gpu else {})
        tensors = {
            key: it if key.partition(".")[0] in copying else it.clone()
            for key, it in snapshot.tensors.items()
        }
        return Snapshot(snapshot.steps, snapshot.pickles, tensors)

    def _exit(self) -> None:
        if os.getpid() == self._process:
            with self._lock:
                self._save_for_successors(has_raised=hasattr(sys, "last_value"))
                # A later SIGTERM must not save while PyTorch is being unloaded.
                self._saved = self._objects.steps

    def _save_for_successors(self, has_raised: bool) -> None:
        """After a failure the pod stays, so the restart need not wait for the disk."""
        steps, disk = self._objects.steps, self._checkpoints
        if steps == self._saved or not (self._held or disk):
            return
        if self._is_torn:
            log.warning("this rank saves nothing: its step failed after the update had begun")
            return
        try:
            if self._hold() and _is_failure(has_raised):
                return
            if disk:
                self._write(disk)
                disk.wait()
        except Exception:
            log.exception("step %d could not be saved", steps)

    def _hold(self) -> bool:
        try:
            if self._held:
                self._write(self._held)
        except (OSError, RuntimeError) as error:
            steps = self._objects.steps
            log.warning("step %d could not be saved in EC_STATE_DIR: %s", steps, error)
            return False
        return self._held is not None

    def _write(self, store: Held | Checkpoints) -> None:
        """Unless it has this step already, or another rank is writing that there."""
        if draft := store.claim(self._objects.steps, self._run):
            with self._reading():
                snapshot = self._last_whole().on_cpu(copy=False)
            if store is self._held:
                snapshot |= Snapshot(snapshot.steps, {RUN: self._run.encode()}, {})
            store.write(snapshot, draft)

    def _last_whole(self) -> Snapshot:
        if self._before is None:
            return self._objects.capture()
        if self._copies:
            return self._before
        return self._before | self._objects.capture(
            self._objects.modules | self._objects.optimizers
        )

    def _copy(self) -> Snapshot:
        with self._reading():
            return self._objects.capture().on_cpu(copy=True)

    def _reading(self) -> AbstractContextManager[None]:
        return self._gpu.reading() if self._gpu else nullcontext()


def _is_failure(has_raised: bool) -> bool:
    """An exception may also come from a peer that heard of a planned stop sooner."""
    try:
        place = assignment()
    except AgentError:
        return False
    if place is None or place.state != "Active":
        return False
    return place.group == "Aborting" or (has_raised and place.group == "Running")
