"""Twelve numbered shards that ignore SIGTERM, and store checkpoints through the local API."""

import time

from e2e.soaking.workload import SETTLING_SECONDS, Workload
from e2e.support import manifests


class Numbered(Workload):
    name = "numbered shards"
    sizes = (2, 3, 4)

    def spec(self) -> dict:
        return manifests.shards(self.workers, count=12, IGNORE_SIGTERM="yes")

    def settle(self) -> None:
        self.cluster.settle(self.workers, SETTLING_SECONDS)

    def finish(self) -> None:
        """Replaces every pod, since only a next holder shows that a checkpoint was kept."""
        self.settle()
        held = list(self.cluster.history().holders().values())
        self.cluster.namespace.delete_pods(*{run.pod for run in held})
        self.cluster.wait_for_successors(held)
        self.settle()

    def figures(self, began: float) -> dict[str, object]:
        history = self.cluster.history()
        runs = history.runs()
        gap = max(history.gaps(began, time.time()))
        return {
            "starts": len(runs),
            "actions": sum(len(run.actions) for run in runs),
            "acknowledged checkpoints": sum(len(run.stored) for run in runs),
            "longest gap": f"{gap.seconds:.1f} s in {gap.duty}, from {gap.began - began:.0f} s",
        }
