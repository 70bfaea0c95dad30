"""What the soak did to one cluster's pods, which decides what the docs allow it to lose."""

from collections.abc import Iterable
from dataclasses import dataclass

# A fault still tells after its end: a lease has to run out, or a new leader to take over.
AFTERMATH_SECONDS = 20
# A pod hands its work over before it is seen to go.
NOTICE_SECONDS = 5


@dataclass(frozen=True)
class Disturbance:
    start: float
    end: float
    # Those that it hit or took away. A fault of the operator or the API server has none.
    pods: frozenset[str] = frozenset()
    planned: bool = False


class Disturbances:
    def __init__(self) -> None:
        self._all: list[Disturbance] = []

    def add(self, start: float, end: float, pods: Iterable[str] = (), planned=False) -> None:
        self._all.append(Disturbance(start, end, frozenset(pods), planned))

    def were_all_planned(self, start: float, end: float) -> bool:
        return all(it.planned for it in self._between(start, end))

    def could_lose(self, copies: int, start: float, end: float) -> bool:
        """Whether files that were in so many pods may be gone. Planned changes alone lose none."""
        pods = {pod for it in self._between(start, end) for pod in it.pods}
        return len(pods) >= copies and not self.were_all_planned(start, end)

    def _between(self, start: float, end: float) -> list[Disturbance]:
        start, end = start - AFTERMATH_SECONDS, end + NOTICE_SECONDS
        return [it for it in self._all if it.start <= end and it.end >= start]
