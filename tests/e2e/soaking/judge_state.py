"""Judges the starts of named shards by docs/shard-state.md, from what workers/tenant.sh noted.

A mark is NAME@TIME. The nodes share one clock, so a mark's time says which of two is newer.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from e2e.soaking.disturbances import AFTERMATH_SECONDS, Disturbances
from e2e.support.history import History, Run

# An Event waits for an API server that is frozen.
EVENT_DELAY_SECONDS = 90


@dataclass
class Replacement:
    """One `checkpoint set`. If the command failed, the operator may still have carried it out."""

    checkpoint: str
    asked: float
    confirmed: float = math.inf


@dataclass
class Tenant:
    """What is known of one name, besides its workers' notes."""

    replacements: list[Replacement] = field(default_factory=list)
    # From when to when it was out of `shards.names`.
    absences: list[tuple[float, float]] = field(default_factory=list)
    # The times of the `StateLost` Events that name it.
    losses_told: set[float] = field(default_factory=set)


def violations(history: History, tenants: dict[str, Tenant], faults: Disturbances) -> list[str]:
    return [
        violation
        for name, runs in history.by_duty().items()
        for violation in (
            *_disagreements(runs, tenants[name]),
            *_ignored_replacements(runs, tenants[name]),
            *_lost_state(runs, tenants[name], faults),
            *_lost_checkpoints(runs, tenants[name], faults),
        )
    ]


def state(run: Run) -> str:
    return run.given.partition(",")[0]


def checkpoint(run: Run) -> str:
    return run.given.partition(",")[2]


def _time(mark: str) -> float:
    return float(mark.partition("@")[2] or 0)


def _disagreements(runs: list[Run], tenant: Tenant) -> Iterator[str]:
    saved, first_used = {""}, {}
    for run in runs:
        given = {it.checkpoint for it in tenant.replacements if it.asked < run.first}
        if state(run) not in saved or checkpoint(run) not in saved | given:
            yield f"not its own: {run} began with something that {run.duty} never saved"
        elif checkpoint(run) in given:
            # It stands in only for the checkpoints of versions from before it.
            if _time(state(run)) > first_used.setdefault(checkpoint(run), run.first):
                yield f"state and checkpoint disagree: {run}"
        elif state(run) not in ("", checkpoint(run)):
            yield f"state and checkpoint disagree: {run}"
        saved.update(run.notes["saved"])


def _ignored_replacements(runs: list[Run], tenant: Tenant) -> Iterator[str]:
    for it in tenant.replacements:
        due = next((run for run in runs if run.first > it.confirmed), None)
        if due is None or any(it.asked < other.asked < due.first for other in tenant.replacements):
            continue
        if all(checkpoint(run) != it.checkpoint for run in runs if run.first <= due.first):
            yield f"checkpoint set ignored: {it} was followed by {due}"


def _lost_state(runs: list[Run], tenant: Tenant, faults: Disturbances) -> Iterator[str]:
    copied = 0.0
    for earlier, run in pairwise(runs):
        found, start, end = _time(state(run)), earlier.first, run.first
        copied = max([copied, *map(_time, earlier.notes["copied"])])
        left = max(map(_time, earlier.notes["left"]), default=0)
        # How many pods had what is missing, and since when.
        if found < copied:
            copies, since = 2, copied
        elif found < _time(state(earlier)):
            copies, since = 1, start
        elif found < left and faults.were_all_planned(left, end):
            copies, since = 1, left
        else:
            # In a fault, a stop is as good as a crash, which loses what was not copied.
            continue
        copied = min(copied, found)
        what = f"{earlier} was followed by {run}"
        was_removed = not found and _was_absent(tenant, start, end)
        if not was_removed and not faults.could_lose(copies, since, end):
            yield f"state lost without cause: {what}"
        if not any(min(start, since) < it < end + EVENT_DELAY_SECONDS for it in tenant.losses_told):
            yield f"state lost without an Event: {what}"


def _was_absent(tenant: Tenant, start: float, end: float) -> bool:
    """A process can start just after its name has gone, and before the operator has seen that."""
    return any(gone < end and back > start - AFTERMATH_SECONDS for gone, back in tenant.absences)


def _lost_checkpoints(runs: list[Run], tenant: Tenant, faults: Disturbances) -> Iterator[str]:
    """A shard that has lost its directory still has its last checkpoint."""
    given, has_stored = {it.checkpoint for it in tenant.replacements}, False
    for earlier, run in pairwise(runs):
        has_stored = has_stored or bool(earlier.notes["copied"])
        if state(run) or checkpoint(run) in given:
            continue
        left = max(map(_time, earlier.notes["left"]), default=0)
        was_released = faults.were_all_planned(left, min(run.first, left + AFTERMATH_SECONDS))
        if (has_stored and not checkpoint(run)) or (was_released and _time(checkpoint(run)) < left):
            yield f"checkpoint lost: {earlier} was followed by {run}"
