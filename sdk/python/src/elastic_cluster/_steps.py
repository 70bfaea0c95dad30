"""The slow parts of holding a grant: callbacks and the calls around them, each in a thread."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event, Thread
from typing import NoReturn

from ._assignment import Grant, Move
from ._handles import Leadership, Preparation, Shard
from ._transport import AgentError, AgentUnreachable, Refused, call, fetch, log

FIRST_BACK_OFF, LONGEST_BACK_OFF = 1.0, 30.0
REDIAL = 0.1


@dataclass(frozen=True)
class Callbacks:
    start: Callable[[Shard], object] | None
    stop: Callable[[Shard], bytes | None] | None
    prepare: Callable[[Preparation], object] | None
    cancel: Callable[[Preparation], object] | None
    start_leading: Callable[[Leadership], object] | None
    stop_leading: Callable[[Leadership], object] | None


class HeldGrant:
    """One grant, from its confirmation to its release."""

    def __init__(self, callbacks: Callbacks, grant: Grant) -> None:
        shard, self.token, self.callbacks = grant.shard, grant.token, callbacks
        self.handle = (
            Leadership(grant.token)
            if shard is None
            else Shard(shard, grant.token, name=grant.name, state_directory=grant.state_directory)
        )
        self.path = "coordinator" if shard is None else f"shards/{shard}"
        self.stopping = self.handle.stopping
        self.started = False
        # From just before `start` until `stop` has returned.
        self.acting = False

    @property
    def ended(self) -> bool:
        """Whether `complete` or `fail` has released it."""
        return isinstance(self.handle, Shard) and self.handle.ended

    def begin(self) -> None:
        if not persist(self._confirm, self.stopping, f"confirming {self.path}"):
            return
        self.started = persist(self._start, self.stopping, f"starting {self.path}")
        if self.started and isinstance(self.handle, Shard):
            # Apart from this step, as `stop` must not wait for an agent that has gone silent.
            spawn(self.path, self._announce)

    def end(self, closing: Event) -> None:
        checkpoint = self._stop() if self.started else None
        self.acting = False
        while not self.ended:
            try:
                self._post("release", checkpoint)
            except AgentError as error:
                if isinstance(error, AgentUnreachable) and not closing.is_set():
                    time.sleep(REDIAL)
                    continue
                log.warning("releasing %s: %s", self.path, error)
            return

    def _confirm(self) -> None:
        if isinstance(self.handle, Leadership):
            self._post("confirm")
            return
        call("POST", f"{self.path}/confirm", starting="true", token=self.token)
        # The assignment leaves it out if an earlier process of this worker confirmed the grant.
        self.handle.checkpoint = fetch(f"{self.path}/checkpoint", token=self.token)

    def _start(self) -> None:
        self.acting = True
        try:
            if isinstance(self.handle, Shard) and self.callbacks.start:
                self.callbacks.start(self.handle)
            elif isinstance(self.handle, Leadership) and self.callbacks.start_leading:
                self.callbacks.start_leading(self.handle)
        except Exception:
            self.acting = False
            raise

    def _announce(self) -> None:
        persist(lambda: self._post("ready"), self.stopping, f"announcing {self.path}")

    def _stop(self) -> bytes | None:
        if isinstance(self.handle, Shard) and self.callbacks.stop:
            checkpoint = self.callbacks.stop(self.handle)
            if not isinstance(checkpoint, bytes | None):
                raise TypeError(f"stop must return bytes or None, not {type(checkpoint).__name__}")
            return checkpoint
        if isinstance(self.handle, Leadership) and self.callbacks.stop_leading:
            self.callbacks.stop_leading(self.handle)
        return None

    def _post(self, action: str, body: bytes | None = None) -> None:
        call("POST", f"{self.path}/{action}", body, token=self.token)


class Arrival:
    """One move to this worker or one spell as a standby, until the shard starts or that is off."""

    def __init__(self, callbacks: Callbacks, move: Move) -> None:
        self.callbacks, self.move = callbacks, move.id
        self.handle, self.path = Preparation(move.shard, name=move.name), f"shards/{move.shard}"
        self.cancelled = self.handle.cancelled
        self.prepared = False
        self.update(move)

    def update(self, move: Move) -> None:
        handle = self.handle
        handle.state_directory, handle.checkpoint = move.state_directory, move.checkpoint
        handle.standby = move.standby

    def prepare(self) -> None:
        prepare, doing = self.callbacks.prepare, f"preparing {self.path}"
        self.prepared = persist(lambda: prepare and prepare(self.handle), self.cancelled, doing)
        if self.prepared:
            try:
                call("POST", f"{self.path}/prepared", move=self.move)
            except AgentError as error:
                # The move has ended, or will at its deadline. The assignment says how.
                log.info("announcing that %s is prepared: %s", self.path, error)

    def cancel(self) -> None:
        try:
            if self.callbacks.cancel:
                self.callbacks.cancel(self.handle)
        except Exception:
            log.exception("cancelling the move of shard %d failed", self.handle.shard)


def persist(attempt: Callable[[], object], abandoned: Event, doing: str) -> bool:
    """Tries until the attempt returns or is no longer wanted. Returns whether it succeeded."""
    pause = FIRST_BACK_OFF
    while not abandoned.is_set():
        try:
            attempt()
        except Exception as error:
            # A grant that has just ended is no fault, and the assignment is about to say so.
            if not (isinstance(error, Refused) and error.code == "stale-token"):
                log.exception("%s failed, and is tried again in %g s", doing, pause)
            abandoned.wait(pause)
            pause = min(2 * pause, LONGEST_BACK_OFF)
        else:
            return True
    return False


def abort(reason: str, *, exc_info: bool = False) -> NoReturn:
    """Work that may still be running can be stopped in no other way."""
    try:
        log.critical("ending the process: %s", reason, exc_info=exc_info)
    finally:
        os._exit(1)


def spawn(name: str, work: Callable[[], None]) -> None:
    def guarded() -> None:
        try:
            work()
        except BaseException:
            abort(f"the thread of {name} failed", exc_info=True)

    Thread(target=guarded, name=f"elastic-cluster: {name}", daemon=True).start()
