"""The log that the training programs write, and the figures that come from it."""

from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypedDict


class Step(NamedTuple):
    """A step that one rank has finished."""

    time: float
    pod: str
    # The inode of the process's PID namespace, and its id in there.
    namespace: int
    process: int
    # In the whole job, from 1.
    number: int
    # From 0 at each restart, or with torchft, in each quorum.
    age: int
    rank: int
    size: int
    # Only under torchft, where a replica that was left out may log its last step late.
    quorum: int = 0


class Recovery(TypedDict):
    pause: float
    steps_lost: int
    # An ordinary one afterwards. The pause includes a step too.
    step: float
    # When the last rank reached each, from the fault or the last step, whichever was later.
    phases: dict[str, float]


class Steps:
    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0
        # The steps between one restart and the next.
        self._groups: list[list[Step]] = []
        self._marks: list[tuple[float, str]] = []
        file.touch()

    def _read(self) -> list[list[Step]]:
        with self._file.open("rb") as file:
            file.seek(self._offset)
            lines, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(lines + newline)
        for kind, time, pod, *rest in map(str.split, lines.decode().splitlines()):
            if kind == "mark":
                self._marks.append((float(time), rest[-1]))
            else:
                self._add(Step(float(time), pod, *map(int, rest)))
        return self._groups

    def _add(self, step: Step) -> None:
        if self._groups and step.quorum < self._groups[-1][0].quorum:
            return
        # No rank can finish a group's second step before all have logged its first.
        is_first = step.age == 0 and (
            not self._groups or any(it.age or it.pod == step.pod for it in self._groups[-1])
        )
        if is_first:
            self._groups.append([])
        self._groups[-1].append(step)

    def ranks(self) -> list[Step]:
        """The last step of each rank in the last group."""
        last = {step.pod: step for group in self._read()[-1:] for step in group}
        return sorted(last.values(), key=lambda step: step.rank)

    def count(self, since: float) -> int:
        return len({it.number for group in self._read()[-1:] for it in group if it.time > since})

    def recovery(self, since: float, size: int, steady: int, exited: float = 0) -> Recovery | None:
        """Adds up the pauses before each restart, until a group of this size has made `steady`
        steps. None until then. With no earlier step, the pause begins at `since`.
        """
        pause, lost, origin = 0.0, 0, None
        for before, group in pairwise([[], *self._read()]):
            if group[0].time < since:
                continue
            last = _finishes(before)[-1] if before else since
            origin = origin or max(since, last)
            pause += group[0].time - last
            lost += _steps_lost(before, group)
            if any(it.age >= steady and it.size == size for it in group):
                marks = sorted([*self._marks, (exited, "exit"), (group[0].time, "step")])
                phases = {name: at - origin for at, name in marks if origin < at <= group[0].time}
                step = median(b - a for a, b in pairwise(_finishes(group)))
                return Recovery(pause=pause, steps_lost=lost, step=step, phases=phases)
        return None

    def progress(self, start: float, end: float) -> dict[str, float]:
        """What the job gained in that time. A step that was made twice counts once."""
        groups = [[it for it in group if it.time <= end] for group in self._read()]
        groups = [it for it in groups if it]
        steps = [it for group in groups for it in group]
        first = max((it.number for it in steps if it.time <= start), default=0)
        sizes = {it.number: it.size for it in steps}
        batches, size = 0, 0
        # A rank can be stopped between a step and its line in the log.
        for number in range(1, steps[-1].number + 1):
            size = sizes.get(number, size)
            batches += size if number > first else 0
        changes = [(a, b) for a, b in pairwise(groups) if b[0].time > start]
        return {
            "batches": batches,
            "steps": steps[-1].number - first,
            "steps_lost": sum(_steps_lost(a, b) for a, b in changes),
            "changes": len(changes),
            "paused": sum(b[0].time - _finishes(a)[-1] for a, b in changes),
        }


def _finishes(group: list[Step]) -> list[float]:
    """When each step was first finished."""
    return sorted({it.number: it.time for it in reversed(group)}.values())


def _steps_lost(before: list[Step], after: list[Step]) -> int:
    """Those that a surviving rank had finished, and that are made again."""
    survivors = {it.pod for it in after}
    finished = max((it.number for it in before if it.pod in survivors), default=0)
    return max(0, finished + 1 - after[0].number)
