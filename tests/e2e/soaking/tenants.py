"""Named shards with state directories, a standby and the checkpoint file."""

import math
import re
import time
from datetime import datetime

from e2e.soaking import judge_state
from e2e.soaking.judge_state import Replacement, Tenant
from e2e.soaking.workload import SETTLING_SECONDS, Workload
from e2e.support import manifests
from e2e.support.cluster import Cluster
from e2e.support.history import Run
from waiting import poll

# An Event names at most six shards.
NAMES = ("acme", "globex", "hooli", "initech", "umbrella", "wonka")


class Tenants(Workload):
    name = "named shards"
    sizes = (2, 3, 4)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.names, self.paused = set(NAMES[:4]), set()
        self._tenants = {name: Tenant() for name in NAMES}

    def spec(self) -> dict:
        spec = manifests.shards(self.workers) | {"template": manifests.template("tenant")}
        # A stop waits for the commit that is under way, and that for its standby and the operator.
        spec["process"]["stopGraceSeconds"] = 20
        shards = {"names": sorted(self.names), "standbys": 1, "checkpointIntervalSeconds": 1}
        return spec | {"shards": shards}

    def change(self, names: set[str], paused: set[str]) -> None:
        asked = time.time()
        self.cluster.edit(shards={"names": sorted(names), "paused": sorted(paused & names)})
        for name in self.names - names:
            self._tenants[name].absences.append((asked, math.inf))
        for name in names - self.names:
            if absences := self._tenants[name].absences:
                absences[-1] = (absences[-1][0], time.time())
        self.names, self.paused = names, paused & names

    def set_checkpoint(self, name: str) -> None:
        replacements = self._tenants[name].replacements
        replacement = Replacement(f"{name}-set-{len(replacements)}", asked=time.time())
        replacements.append(replacement)
        self.order("checkpoint set", name, stdin=replacement.checkpoint)
        replacement.confirmed = time.time()

    def settle(self) -> None:
        def only_the_wanted_run() -> bool:
            working = self._working()
            return working.keys() == self.names - self.paused and all(
                run.notes["copied"] for run in working.values()
            )

        poll("the wanted names, and no others, to run", only_the_wanted_run, SETTLING_SECONDS)

    def finish(self) -> None:
        """Starts every name and then moves it, since only a next holder shows what was kept."""
        self.settle()
        self.change(set(NAMES), set())
        self.settle()
        old = {pod.name for pod in self.cluster.namespace.pods()}
        self.roll_template()
        self.cluster.wait_for_ready(self.workers, SETTLING_SECONDS)
        poll("the old pods to stop", lambda: not old & {it.pod for it in self._working().values()})
        self.settle()

    def violations(self) -> list[str]:
        history = self.cluster.history()
        self._collect_events()
        found = judge_state.violations(history, self._tenants, self.disturbances)
        return history.violations() + found

    def figures(self, began: float) -> dict[str, object]:
        runs, tenants = self.cluster.history().runs(), self._tenants.values()
        given = {it.checkpoint for tenant in tenants for it in tenant.replacements}
        return {
            "starts": len(runs),
            "starts with state": sum(bool(judge_state.state(run)) for run in runs),
            "starts from a set checkpoint": sum(judge_state.checkpoint(it) in given for it in runs),
            "acknowledged versions": sum(len(run.notes["copied"]) for run in runs),
            "names removed": sum(len(tenant.absences) for tenant in tenants),
            "losses told by StateLost": sum(len(tenant.losses_told) for tenant in tenants),
        }

    def _working(self) -> dict[str, Run]:
        asked = time.time()
        holders = self.cluster.history().holders()
        return {name: run for name, run in holders.items() if run.last > asked - 1}

    def _collect_events(self) -> None:
        """As the soak goes, since Kubernetes forgets an Event after an hour."""
        for event in self.cluster.namespace.list("events?fieldSelector=reason=StateLost"):
            told = datetime.fromisoformat(event["eventTime"].replace("Z", "+00:00")).timestamp()
            for name in re.match(r"the state of shards? (.*?) is lost", event["note"])[1].split(
                ", "
            ):
                self._tenants[name].losses_told.add(told)
