"""What workers said that they did, and the checker that judges it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

NOTES = ("saved", "copied", "left", "found", "master")


class Checkpoint(NamedTuple):
    """Holds its writer's token, so that a late write by an old holder sorts as a step back."""

    token: int
    number: int

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        return cls(*map(int, text.split("-")))


class Gap(NamedTuple):
    """A time in which a duty saw no action."""

    seconds: float
    began: float
    duty: str


@dataclass
class Run:
    """One process's time on one duty: a shard, a rank or the coordinator role."""

    duty: str
    token: int
    worker: str
    pod: str
    # The checkpoint that it started from, or for a rank the world size.
    given: str = ""
    first: float = float("inf")
    last: float = 0
    actions: list[float] = field(default_factory=list, repr=False)
    counts: list[int] = field(default_factory=list, repr=False)
    stored: list[tuple[float, Checkpoint]] = field(default_factory=list, repr=False)
    exit_code: int | None = None
    # What only one kind of worker has to say: the values of each event in `NOTES`, oldest first.
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list), repr=False)


class History:
    """Takes lines of `journal TIME DUTY TOKEN WORKER POD RUN EVENT VALUE`, and ignores others."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self._runs: dict[tuple[str, str, str], Run] = {}
        self.add(lines)

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            if not line.startswith("journal "):
                continue
            _, stamp, duty, token, worker, pod, run_id, event, value = line.split()
            time = float(stamp)
            run = self._runs.setdefault((duty, pod, run_id), Run(duty, int(token), worker, pod))
            run.first, run.last = min(run.first, time), max(run.last, time)
            match event:
                case "start":
                    run.given = value
                case "act":
                    run.actions.append(time)
                    run.counts.append(int(value))
                case "stored":
                    run.stored.append((time, Checkpoint.parse(value)))
                case "exit":
                    run.exit_code = int(value)
                case _ if event in NOTES:
                    run.notes[event].append(value)
                case _:
                    raise ValueError(f"an unknown event: {line}")

    def runs(self, since: float = 0) -> list[Run]:
        """Those begun after `since`, oldest first."""
        runs = (run for run in self._runs.values() if run.first > since)
        return sorted(runs, key=lambda run: run.first)

    def by_duty(self) -> dict[str, list[Run]]:
        duties = defaultdict(list)
        for run in self.runs():
            duties[run.duty].append(run)
        return dict(duties)

    def holders(self) -> dict[str, Run]:
        """The latest run of each duty."""
        return {duty: runs[-1] for duty, runs in self.by_duty().items()}

    def gaps(self, start: float, end: float) -> Iterator[Gap]:
        for duty, runs in self.by_duty().items():
            times = sorted(time for run in runs for time in run.actions if start < time < end)
            for earlier, later in pairwise([start, *times, end]):
                yield Gap(later - earlier, earlier, duty)

    def longest_gap(self, start: float, end: float) -> float:
        return max(self.gaps(start, end)).seconds

    def violations(self) -> list[str]:
        if not self._runs:
            return ["no worker has logged anything"]
        return [
            violation
            for runs in self.by_duty().values()
            for index, run in enumerate(runs)
            for earlier in runs[:index]
            for violation in _judge(earlier, run)
        ]


def _judge(earlier: Run, later: Run) -> Iterator[str]:
    if earlier.last >= later.first:
        yield f"overlap: {earlier} was still at work when {later} began"
    # A process may be restarted in its pod under the same grant.
    if later.token < earlier.token or (later.token == earlier.token and later.pod != earlier.pod):
        yield f"token did not rise: {earlier} was followed by {later}"
    if earlier.stored:
        acknowledged = max(checkpoint for _, checkpoint in earlier.stored)
        if Checkpoint.parse(later.given) < acknowledged:
            yield f"checkpoint lost: {earlier} stored {acknowledged}, and was followed by {later}"
