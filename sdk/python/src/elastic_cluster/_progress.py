"""Progress reports, sent from a thread so that a step never waits for the agent."""

import atexit
import operator
import os
import sys
import threading
import time
from contextlib import suppress

from ._calls import own_path
from ._stacks import stall_watch
from ._transport import AgentError, Refused, call, encode, has_agent, is_supervised, log

# Seconds between requests, each of which takes the GIL from the steps.
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 0.5
WHOLE_PROCESS = "progress"

Report = dict[str, float]


def torch_rank() -> Report:
    """This process's rank in PyTorch's default group, and how many collectives it has begun."""
    found: Report = {}
    # There may be no PyTorch, no group, or a backend that does not count.
    with suppress(KeyError, AttributeError, RuntimeError):
        group = sys.modules["torch.distributed"].group.WORLD
        found["rank"] = group.rank()
        found["collectives"] = group._get_sequence_number_for_group()
    return found


def _pause() -> float:
    """Short beside the time that makes a hang, which only a supervised process is told."""
    if not is_supervised():
        return SHORTEST_PAUSE
    timeout = float(os.environ.get("EC_PROGRESS_TIMEOUT_SECONDS") or "inf")
    return min(max(timeout / 20, SHORTEST_PAUSE), LONGEST_PAUSE)


class Reporter:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._unsent: dict[str, Report] = {}
        self._of_rank: Report | None = None
        self._news = threading.Event()
        self._starting = threading.Lock()
        self._is_started = False
        self._in_torch = threading.Lock()

    def report(self, path: str, step: int, busy_seconds: float | None = None) -> None:
        step = operator.index(step)
        if step < 0:
            raise ValueError(f"the step is negative: {step}")
        if not (self._is_started or has_agent()):
            return
        report: Report = {"step": step}
        if busy_seconds is not None:
            report["busySeconds"] = busy_seconds
        self._unsent[path] = report
        if path == WHOLE_PROCESS:
            stall_watch.reached(step)
        if not self._news.is_set():
            self._news.set()
        if not self._is_started and self._starting.acquire(blocking=False):
            self._is_started = True
            # A thread that returns from PyTorch while the interpreter ends aborts the process.
            atexit.register(self._in_torch.acquire, timeout=1)
            threading.Thread(target=self._run, name="elastic-cluster-progress", daemon=True).start()

    def _run(self) -> None:
        # A rank that is blocked reports nothing, and yet its count must be the latest.
        while self._of_rank or self._news.wait():
            self._news.clear()
            with self._in_torch:
                rank = torch_rank()
            if self._of_rank and self._of_rank | rank != self._of_rank:
                self._unsent.setdefault(WHOLE_PROCESS, self._of_rank)
            for path in list(self._unsent):
                report = self._unsent.pop(path)
                if path == WHOLE_PROCESS and rank:
                    report = self._of_rank = report | rank
                self._send(path, report)
            time.sleep(_pause())

    def _send(self, path: str, report: Report) -> None:
        try:
            call("PUT", path, encode(report))
        except AgentError as error:
            log.debug("reporting step %d: %s", report["step"], error)
            if not isinstance(error, Refused) or error.code == "unavailable":
                self._unsent.setdefault(path, report)
                self._news.set()


reporter = Reporter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reporter.reset)


def report_progress(step: int) -> None:
    """Says that this process has reached a step, for `process.progressTimeoutSeconds`.

    Returns at once, whatever state the agent is in. Only the latest step is sent.
    """
    reporter.report(own_path(WHOLE_PROCESS), step)
