"""Clusters whose workers run in the swarm."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from harness.manifests import TEMPLATE, manifest, merge, selecting, sharded
from waiting import poll

from benchmarks.scale.bench import example, say
from benchmarks.scale.driver import Swarm
from benchmarks.scale.node import Node
from benchmarks.scale.stage import Stage

T = TypeVar("T")

# Up to so many workers join within so many seconds, and more at the same rate.
BURST, BURST_SECONDS = 1_000, 2
# The API server shares this machine, and to it each cluster that forms means dozens of writes.
CLUSTERS_A_SECOND = 10


@dataclass
class Fleet:
    stage: Stage
    swarm: Swarm
    node: Node
    # The workers and shards of each cluster.
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def pids(self) -> dict[str, int]:
        return self.stage.pids() | self.swarm.pids()

    def workers(self) -> int:
        return sum(workers for workers, _ in self.sizes.values())

    def form(self, clusters: Sequence[str], workers: int, shards: int) -> None:
        self.create(clusters, workers, shards)
        self.join()

    def create(
        self,
        clusters: Sequence[str],
        workers: int,
        shards: int,
        lease: int = 10,
        selectors: bool = False,
    ) -> None:
        """Returns once all the pods run. Their workers wait for `join`."""
        held: list[str] = []
        self.node.held = held
        say(f"Starting {len(clusters) * workers:,} pods")
        # With a node named from the start, no pod has to be bound.
        pod = merge(TEMPLATE, {"spec": {"nodeName": "node"}})
        spec = sharded(shards, maxWorkers=workers, tolerance={"heartbeatTimeoutSeconds": lease})
        for name in clusters:
            source = {"selector": selecting(name)} if selectors else {"template": pod}
            self.stage.namespace.create("elasticclusters", manifest(name, **spec, **source))
            for index in range(workers if selectors else 0):
                metadata = {"name": f"{name}-{index}", "labels": {"app": name}}
                self.stage.namespace.create("pods", pod | {"metadata": metadata})
            self.sizes[name] = workers, shards
        self.wait("the pods to run", lambda: len(held) == len(clusters) * workers)

    def join(self, a_second: float = BURST / BURST_SECONDS) -> None:
        joining = len(self.node.held or [])
        say(f"Starting {joining:,} workers")
        seconds = max(BURST_SECONDS, joining / a_second)
        self.node.release(max(seconds, len(self.sizes) / CLUSTERS_A_SECOND))
        self.settle()

    def settle(self) -> None:
        """Waits until the workers and status agree that each cluster is whole, and at rest."""
        self.wait("the clusters to settle", self._is_settled)

    def wait(self, what: str, probe: Callable[[], T | None]) -> T:
        said = time.monotonic()

        def checked() -> T | None:
            nonlocal said
            self.check()
            if time.monotonic() > said + 20:
                said, census = time.monotonic(), self.swarm.census(list(self.sizes)[:1])
                say(f"Waiting for {what}. Pods held: {len(self.node.held or [])}. {census[0]}")
            return probe()

        return poll(what, checked, 120 + self.workers() / 10)

    def check(self) -> None:
        self.node.check()
        for replica in self.stage.operator.running():
            replica.daemon.check_running()

    def statuses(self) -> dict[str, dict[str, Any]]:
        clusters = self.stage.namespace.list("elasticclusters")
        return {it["metadata"]["name"]: it.get("status", {}) for it in clusters}

    def failures(self) -> int:
        """How many the operator has counted."""
        return sum(it["failures"]["total"] for it in self.statuses().values())

    def churn(self, cluster: str, seconds: float, every: float) -> int:
        """Deletes pods at a steady pace, as evictions do, and returns how many."""
        began, deleted = time.monotonic(), 0
        for turn in range(1, round(seconds / every) + 1):
            self.check()
            # A small cluster could otherwise be emptied faster than it fills.
            if len(pods := self.node.pods(cluster)) > self.sizes[cluster][0] / 2:
                self.stage.namespace.delete(f"pods/{self.chance.choice(pods)}")
                deleted += 1
            time.sleep(max(0, began + turn * every - time.monotonic()))
        return deleted

    def _is_settled(self) -> bool:
        epochs = {}
        for name, census in zip(self.sizes, self.swarm.census(list(self.sizes)), strict=True):
            workers, shards = self.sizes[name]
            if (census.workers, census.active, census.shards) != (workers, workers, shards):
                return False
            epochs[name] = census.epochs
        return all(
            epochs[name] == [status.get("epoch")]
            and status["shards"]["active"] == self.sizes[name][1]
            and any(
                (it["type"], it["status"]) == ("Reconciling", "False")
                for it in status["conditions"]
            )
            for name, status in self.statuses().items()
        )


@contextmanager
def crewed(stage: Stage) -> Iterator[Fleet]:
    ca, tokens = stage.directory / "operator-ca.crt", stage.directory / "tokens"
    ca.write_text(stage.operator.ca())
    tokens.mkdir()
    with (
        closing(Swarm(example("swarm", stage.binary), stage.operator.url, ca)) as swarm,
        closing(Node(stage.namespace, swarm, tokens)) as node,
    ):
        yield Fleet(stage, swarm, node)
