"""A PerRank job with a state directory."""

import time

from e2e.soaking import judge_ranks
from e2e.soaking.workload import SETTLING_SECONDS, Workload
from e2e.support import manifests
from waiting import poll


class Job(Workload):
    name = "ranks"
    sizes = (2, 3, 3)

    def spec(self) -> dict:
        spec = manifests.ranks(self.workers) | {"template": manifests.template("member")}
        # With the default, a rank that is cut off runs on beside the next epoch.
        spec["process"] |= {"onLeaseLoss": "Stop", "stopGraceSeconds": 15}
        spec["tolerance"]["onExceeded"] = "Degrade"
        return spec | {"minWorkers": 2}

    def settle(self, after_epoch: int = 0) -> None:
        def all_ranks_run() -> bool:
            asked = time.time()
            runs = [[], *judge_ranks.by_epoch(self.cluster.history())][-1]
            return len(runs) == self.workers and all(
                run.token > after_epoch and run.last > asked - 1 and run.notes["copied"]
                for run in runs
            )

        poll("every rank to run, and to have its files copied", all_ranks_run, SETTLING_SECONDS)

    def finish(self) -> None:
        """Replaces every pod, since only an heir shows that a directory was kept."""
        self.settle()
        epoch = max(run.token for run in self.cluster.history().runs())
        self.roll_template()
        self.cluster.wait_for_ready(self.workers, SETTLING_SECONDS)
        self.settle(after_epoch=epoch)

    def violations(self) -> list[str]:
        history = self.cluster.history()
        return history.violations() + judge_ranks.violations(history, self.disturbances)

    def figures(self, began: float) -> dict[str, object]:
        epochs = judge_ranks.by_epoch(self.cluster.history())
        return {
            "epochs": len(epochs),
            "epochs in which every rank started": sum(map(judge_ranks.is_whole, epochs)),
            "acknowledged versions": sum(len(it.notes["copied"]) for runs in epochs for it in runs),
        }
