"""Judges a job's epochs and its state directories, from what workers/member.sh noted."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from e2e.soaking.disturbances import Disturbances
from e2e.support.history import History, Run


def violations(history: History, faults: Disturbances) -> list[str]:
    epochs = by_epoch(history)
    pictures = [it for runs in epochs for it in _second_pictures(runs)]
    return [*pictures, *_overlaps(epochs), *_lost_files(epochs, faults)]


def by_epoch(history: History) -> list[list[Run]]:
    epochs = defaultdict(list)
    for run in history.runs():
        epochs[run.token].append(run)
    return [epochs[number] for number in sorted(epochs)]


def is_whole(runs: list[Run]) -> bool:
    """A fault can end an epoch before all its ranks have started."""
    return len(runs) == int(runs[0].given) and all(run.notes["found"] for run in runs)


def _second_pictures(runs: list[Run]) -> Iterator[str]:
    sizes, ranks = {int(run.given) for run in runs}, {run.duty for run in runs}
    if len(sizes) > 1:
        yield f"two sizes: {runs}"
    if len(masters := {it for run in runs for it in run.notes["master"]}) > 1:
        yield f"two masters: {sorted(masters)} in {runs}"
    is_one_each = len(ranks) == len({run.pod for run in runs}) == len(runs)
    if not is_one_each or not ranks <= {f"rank-{rank}" for rank in range(max(sizes))}:
        yield f"ranks are not 0 to n-1, one for each pod: {runs}"


def _overlaps(epochs: list[list[Run]]) -> Iterator[str]:
    """This holds only with `onLeaseLoss: Stop`."""
    for earlier, later in pairwise(epochs):
        if max(run.last for run in earlier) >= min(run.first for run in later):
            yield f"epochs overlap: {earlier} and {later}"


def _lost_files(epochs: list[list[Run]], faults: Disturbances) -> Iterator[str]:
    """What has been copied is in some pod of the next whole epoch, unless two pods went."""
    copied: dict[str, float] = {}
    for runs in epochs:
        if is_whole(runs):
            found = {name for run in runs for name in _files(run, "found")}
            for name in sorted(copied.keys() - found):
                if not faults.could_lose(2, copied.pop(name), runs[0].first):
                    yield f"file lost without cause: {name} is in none of {runs}"
        copied |= {name: run.first for run in runs for name in _files(run, "copied")}


def _files(run: Run, event: str) -> list[str]:
    return [
        name for it in run.notes[event] for name in it.removeprefix("files:").split(",") if name
    ]
