"""Judges shards that end by docs/completion.md, from what workers/item.sh noted."""

from collections.abc import Iterable, Iterator

from e2e.support.history import History


def violations(history: History, done: dict[str, float], due: Iterable[str]) -> list[str]:
    """`done` has when each item was first seen recorded as done. Those `due` must have been."""
    duties = history.by_duty()

    def judge(item: str, recorded: float) -> Iterator[str]:
        runs = duties.get(item, [])
        if not any(run.exit_code == 0 and run.last < recorded for run in runs):
            yield f"done without success: {item} was recorded as done after {runs}"
        for run in runs:
            if run.last > recorded:
                yield f"ran again: {item} was recorded as done at {recorded}, before {run}"

    unfinished = [
        f"never done: {item} ran as {duties.get(item)}" for item in due if item not in done
    ]
    return unfinished + [it for item, recorded in done.items() for it in judge(item, recorded)]
