"""What a user does to a cluster on purpose, at the worst of times."""

import json

from e2e.soaking.faults import one_of
from e2e.soaking.tenants import NAMES, Tenants
from e2e.soaking.workload import Workload


class Changes:
    """All are made to the named shards. A rollout and a drain also come to one of `others`."""

    def __init__(self, tenants: Tenants, others: list[Workload], pick: int) -> None:
        self._tenants, self._other, self._pick = tenants, one_of(others, pick // 256), pick

    def add_name(self) -> None:
        it = self._tenants
        it.change(it.names | {self._one_of(set(NAMES) - it.names)}, it.paused)

    def remove_name(self) -> None:
        it = self._tenants
        it.change(it.names - {self._one_of(it.names if len(it.names) > 3 else set())}, it.paused)

    def pause_or_resume_name(self) -> None:
        it = self._tenants
        it.change(it.names, set() if it.paused else {self._one_of(it.names)})

    def set_checkpoint(self) -> None:
        self._tenants.set_checkpoint(self._one_of(self._tenants.names))

    def roll_template(self) -> None:
        self._tenants.roll_template()
        self._other.roll_template()

    def move(self) -> None:
        it = self._tenants
        name = self._one_of(it.names - it.paused)
        shards = json.loads(it.command("shards", it.cluster.name, "--output=json"))
        holders = {shard.get("worker") for shard in shards if shard.get("name") == name}
        it.order("move", name, one_of(sorted(_workers(it) - holders), self._pick // 16))

    def drain(self) -> None:
        for load in self._tenants, self._other:
            load.order("drain", self._one_of(_workers(load)))

    def _one_of(self, choices: set[str]) -> str:
        return one_of(sorted(choices), self._pick)


def _workers(load: Workload) -> set[str]:
    """As last stored, which an absent operator leaves out of date."""
    return {member["worker"] for member in load.cluster.get()["status"].get("succession", [])}


CHANGES = [
    Changes.add_name,
    Changes.remove_name,
    Changes.pause_or_resume_name,
    Changes.set_checkpoint,
    Changes.roll_template,
    Changes.move,
    Changes.drain,
]
