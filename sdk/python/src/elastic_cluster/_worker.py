"""The PerWorker client.

One thread follows the assignment, and each step of a lane has a thread of its own. All report
through one queue to the thread in `run`, which alone decides, and so needs no lock.
"""

import json
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue

from ._assignment import Assignment, parse_assignment
from ._handles import Leadership, Preparation, Shard
from ._lane import Lane
from ._steps import REDIAL, Callbacks, abort, spawn
from ._transport import AgentError, AgentUnreachable, call, has_agent, is_supervised, log

# The longest that the agent holds back an answer.
FOLLOW = 1.0


class Worker:
    """Runs the shards and the coordinator's role that are granted to a PerWorker process.

    - `prepare` warms up for a shard that is still running elsewhere. A failover skips it,
      unless this worker is the shard's standby.
    - `cancel` undoes `prepare`, if the shard does not start here after all.
    - `start` sets the work going, and returns once it runs.
    - `stop` returns once the work has ended, with the checkpoint or None to keep the last one.
      It is also called after `Shard.complete` or `Shard.fail`, and its result is then ignored.
    - `start_leading` and `stop_leading` do the same for the coordinator's role.

    The callbacks of one shard run one at a time, and those of different shards in parallel. A
    `prepare` or a start that raises must leave nothing running, and is tried again with back-off.
    A stop that raises ends the process, since its work may be going on.
    """

    def __init__(
        self,
        *,
        start: Callable[[Shard], object] | None = None,
        stop: Callable[[Shard], bytes | None] | None = None,
        prepare: Callable[[Preparation], object] | None = None,
        cancel: Callable[[Preparation], object] | None = None,
        start_leading: Callable[[Leadership], object] | None = None,
        stop_leading: Callable[[Leadership], object] | None = None,
    ) -> None:
        if (start is None) != (stop is None) or (start_leading is None) != (stop_leading is None):
            raise TypeError("a start callback and its stop callback must be given together")
        self._callbacks = Callbacks(start, stop, prepare, cancel, start_leading, stop_leading)
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._closing, self._closed = threading.Event(), False
        self._lanes: dict[int | None, Lane] = {}
        self._next_review = math.inf

    def run(self) -> None:
        """Works until `close`, and returns once everything is stopped and released.

        In the main thread, SIGTERM and SIGINT call `close`.
        """
        if not has_agent():
            raise AgentUnreachable("a Worker needs EC_AGENT_URL or EC_AGENT_URL_FILE")
        with self._closing_on_signals():
            spawn("the assignment", self._follow)
            while self._lanes or not self._closing.is_set():
                wait = min(self._next_review - time.monotonic(), threading.TIMEOUT_MAX)
                with suppress(Empty):
                    self._inbox.get(timeout=max(wait, 0))()
                if time.monotonic() >= self._next_review and self._inbox.empty():
                    self._review()
            self._closed = True

    def close(self) -> None:
        """Asks `run` to end, and returns at once. For any thread, callback or signal handler."""
        self._inbox.put(self._close)

    def _close(self) -> None:
        self._closing.set()
        self._review()

    def _follow(self) -> None:
        version, answering = None, True
        prepares = "true" if self._callbacks.prepare else None
        # Also while closing, since each answer gives a slow stop more time.
        while not self._closed:
            sent = time.monotonic()
            try:
                answer = call("GET", "assignment", timeout=5, after=version, prepare=prepares)
            except AgentError as error:
                if answering:
                    log.warning("following the assignment: %s", error)
                version, answering = None, False
                time.sleep(REDIAL)
                continue
            # An answer may have lain unread while this process was frozen.
            when = min(time.monotonic(), sent + FOLLOW)
            assignment = parse_assignment(json.loads(answer))
            version, answering = assignment.version, True
            self._inbox.put(partial(self._hear, assignment, when))

    def _hear(self, assignment: Assignment, when: float) -> None:
        callbacks = self._callbacks
        grants = {
            grant.shard: grant
            for grant in assignment.grants
            if (callbacks.start_leading if grant.shard is None else callbacks.start)
        }
        moves = {move.shard: move for move in assignment.moves if callbacks.prepare}
        for shard in (grants.keys() | moves.keys()) - self._lanes.keys():
            self._lanes[shard] = Lane(callbacks, shard, self._closing)
        for shard, lane in self._lanes.items():
            lane.hear(grants.get(shard), None if shard is None else moves.get(shard), when)
        self._review()

    def _review(self) -> None:
        self._next_review = math.inf
        for lane in list(self._lanes.values()):
            self._drive(lane)

    def _drive(self, lane: Lane) -> None:
        now = time.monotonic()
        lane.review(now)
        # An agent that started this process kills it at the same moment, and at no charge.
        if lane.is_overdue(now) and not is_supervised():
            abort(f"{lane.name} was not stopped in time")
        if not lane.busy and (step := lane.next_step(now)):
            lane.busy = True
            spawn(lane.name, partial(self._take_step, lane, step))
        self._next_review = min(self._next_review, lane.next_review(now))
        if lane.is_empty():
            del self._lanes[lane.shard]

    def _take_step(self, lane: Lane, step: Callable[[], None]) -> None:
        step()
        self._inbox.put(partial(self._finish_step, lane))

    def _finish_step(self, lane: Lane) -> None:
        lane.busy = False
        self._drive(lane)

    @contextmanager
    def _closing_on_signals(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGTERM, signal.SIGINT] if is_main else []
        earlier = {number: signal.signal(number, lambda *_: self.close()) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
