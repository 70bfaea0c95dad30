"""What the soak's clusters have in common."""

import secrets
import time
from abc import ABC, abstractmethod

from e2e.soaking.disturbances import Disturbances
from e2e.support.cluster import Cluster
from e2e.support.context import CONTEXT
from harness.processes import BINARY

# A worker that vanished together with the leader keeps its shards for the outage tolerance.
SETTLING_SECONDS = 400
# A command that gets no answer should not prolong the fault around it by much.
COMMAND_SECONDS = 10


class Workload(ABC):
    """One cluster in a namespace of its own. Only `look` is called from a second thread."""

    name: str
    # The sizes that faults choose from. It starts and ends with the middle one.
    sizes: tuple[int, int, int]

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.disturbances = cluster, Disturbances()
        self._running: set[str] = set()
        self._looked = time.time()

    @property
    def workers(self) -> int:
        return self.sizes[1]

    @abstractmethod
    def spec(self) -> dict: ...

    @abstractmethod
    def settle(self) -> None:
        """Waits until the workers' notes show that all the work runs."""

    @abstractmethod
    def finish(self) -> None:
        """Once the faults have ended, has the workers show that nothing is stuck or lost."""

    @abstractmethod
    def figures(self, began: float) -> dict[str, object]:
        """How much there was to judge."""

    def violations(self) -> list[str]:
        return self.cluster.history().violations()

    def apply(self) -> None:
        spec = self.spec()
        # Otherwise the back-off grows until most faults find no worker to hit.
        spec["tolerance"]["resetAfterSeconds"] = 5
        # On a busy machine, a pod with no request gets so little CPU that it is as good as frozen.
        # The docs allow a frozen container to act after its lease.
        spec["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
        self.cluster.apply(spec)

    def between_rounds(self) -> None:  # noqa: B027
        pass

    def look(self) -> None:
        """Notes the pods that are leaving, or have gone since the last look."""
        asked, pods = time.time(), self.cluster.namespace.pods()
        running = {pod.name for pod in pods if pod.is_running}
        if leaving := self._running - running | {pod.name for pod in pods if pod.is_terminating}:
            self.disturbances.add(self._looked, time.time(), leaving, planned=True)
        self._running, self._looked = running, asked

    def command(self, *words: str, stdin: str | None = None) -> str:
        return CONTEXT.run(BINARY, *words, "-n", self.cluster.namespace.name, stdin=stdin).stdout

    def order(self, verb: str, *words: str, stdin: str | None = None) -> None:
        """Runs a command that changes the cluster."""
        timeout = f"--timeout-seconds={COMMAND_SECONDS}"
        self.command(*verb.split(), self.cluster.name, *words, timeout, stdin=stdin)

    def roll_template(self) -> None:
        self.cluster.edit(template={"metadata": {"annotations": {"roll": secrets.token_hex(4)}}})
