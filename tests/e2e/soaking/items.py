"""Shards that end. When one batch has ended, another cluster begins the next."""

import json
import time

from e2e.soaking import judge_items
from e2e.soaking.workload import SETTLING_SECONDS, Workload
from e2e.support import manifests
from e2e.support.cluster import Cluster
from waiting import poll

BATCH = 40


class Items(Workload):
    name = "shards that end"
    sizes = (1, 2, 3)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._done: dict[str, float] = {}
        self._due: list[str] = []

    def spec(self) -> dict:
        spec = manifests.shards(self.workers) | {"template": manifests.template("item")}
        # Each fault can cost an item an attempt.
        ending = {"completion": "OnSuccess", "maxAttempts": 100}
        return spec | {"shards": {"count": BATCH, "maxPerWorker": 2} | ending}

    def settle(self) -> None:
        poll("an item to start", lambda: self.cluster.history().runs())

    def look(self) -> None:
        self._note_done(self.cluster.name)

    def between_rounds(self) -> None:
        if self.cluster.status().get("phase") in ("Succeeded", "Failed"):
            self._close_batch()
            ended, name = self.cluster, f"batch-{len(self._due) // BATCH}"
            self.cluster = Cluster(ended.namespace, ended.journal, name)
            ended.namespace.delete(ended.path)
            self.apply()

    def finish(self) -> None:
        self.cluster.wait_for_end(SETTLING_SECONDS)
        self._close_batch()

    def violations(self) -> list[str]:
        # The record first, so that the notes have all that came before it.
        done = self._done.copy()
        history = self.cluster.history()
        return history.violations() + judge_items.violations(history, done, self._due)

    def figures(self, began: float) -> dict[str, object]:
        runs = self.cluster.history().runs()
        return {
            "batches": len(self._due) // BATCH,
            "items done": len(self._done),
            "starts": len(runs),
            "runs that reached success": sum(run.exit_code == 0 for run in runs),
        }

    def _close_batch(self) -> None:
        self._note_done(self.cluster.name)
        self._due += (f"{self.cluster.name}/{number}" for number in range(BATCH))

    def _note_done(self, batch: str) -> None:
        for shard in json.loads(self.command("shards", batch, "--output=json")):
            if shard["state"] == "Succeeded":
                self._done.setdefault(f"{batch}/{shard['shard']}", time.time())
