"""Decides the next step for one shard, or for the coordinator's role. No I/O and no clock."""

import math
from collections.abc import Callable
from functools import partial
from threading import Event

from ._assignment import Grant, Move
from ._steps import Arrival, Callbacks, HeldGrant

# With no word from the agent, this much of a grant's remaining time is left for `stop`.
STOPPING_SHARE = 0.15


class Lane:
    """Runs one step at a time, so that the callbacks of a shard never overlap."""

    def __init__(self, callbacks: Callbacks, shard: int | None, closing: Event) -> None:
        self.shard, self.busy = shard, False
        self.name = "the coordinator's role" if shard is None else f"shard {shard}"
        self._callbacks, self._closing = callbacks, closing
        self._grant: Grant | None = None
        self._move: Move | None = None
        self._held: HeldGrant | None = None
        self._releasing = False
        self._ended_token: int | None = None
        self._arrival: Arrival | None = None
        self._heard_at = self._stop_at = self._stopped_by = math.inf

    def hear(self, grant: Grant | None, move: Move | None, when: float) -> None:
        self._grant, self._move, self._heard_at = grant, move, when
        if move and self._arrival and self._arrival.move == move.id:
            self._arrival.update(move)
        # A later grant of the shard gives work under an earlier one no more time.
        if grant and (not self._held or self._held.token == grant.token):
            self._set_times(grant, when)

    def review(self, now: float) -> None:
        """Tells the callbacks under way of whatever has ended."""
        if self._closing.is_set():
            self._grant = self._move = None
        grant, held, arrival = self._grant, self._held, self._arrival
        is_over = not grant or grant.revoked or grant.token == self._ended_token
        usable = grant if not is_over and now < self._stop_at else None
        if held and not (usable and usable.token == held.token):
            held.stopping.set()
        if arrival and not self._is_wanted(arrival, usable):
            arrival.cancelled.set()

    def is_overdue(self, now: float) -> bool:
        return self._held is not None and self._held.acting and now >= self._stopped_by

    def next_review(self, now: float) -> float:
        return min((at for at in (self._stop_at, self._stopped_by) if at > now), default=math.inf)

    def next_step(self, now: float) -> Callable[[], None] | None:
        """Only while it is not busy."""
        if self._releasing:
            self._held, self._releasing = None, False
        if self._held:
            if self._held.started:
                self._arrival = None
            if not self._held.stopping.is_set():
                return None
            self._releasing = True
            if self._held.ended:
                # It is shown until its end is stored, and must not start again meanwhile.
                self._ended_token = self._held.token
            else:
                # What was heard so far is out of date once the grant is released.
                self._grant = None
            return partial(self._held.end, self._closing)
        if self._arrival and self._arrival.cancelled.is_set():
            arrival, self._arrival = self._arrival, None
            return arrival.cancel
        if self._grant and self._grant.token != self._ended_token:
            self._set_times(self._grant, self._heard_at)
            # One that is revoked was confirmed by an earlier process, and needs only releasing.
            if self._grant.revoked or now < self._stop_at:
                self._held = HeldGrant(self._callbacks, self._grant)
                self.review(now)
                return self._held.begin
        elif self._move and not self._arrival:
            self._arrival = Arrival(self._callbacks, self._move)
            return self._arrival.prepare
        return None

    def is_empty(self) -> bool:
        return not (self.busy or self._grant or self._move or self._held or self._arrival)

    def _is_wanted(self, arrival: Arrival, grant: Grant | None) -> bool:
        if grant:
            # A failover does not wait for a standby to prepare, and a number can change its name.
            return arrival.prepared and arrival.handle.name == grant.name
        return self._move is not None and self._move.id == arrival.move

    def _set_times(self, grant: Grant, heard_at: float) -> None:
        remaining = math.inf if grant.remaining_seconds is None else grant.remaining_seconds
        self._stop_at = heard_at + remaining * (1 - STOPPING_SHARE)
        self._stopped_by = heard_at + remaining
