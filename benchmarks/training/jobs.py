"""A training job, and the same pods under each launcher.

A gated job's pods start only when the benchmark admits them, so that a loss and its replacement are
measured apart.
"""

import os
import secrets
import shutil
import signal
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from e2e.support import gates, host
from e2e.support.manifests import variables
from e2e.support.namespace import Namespace
from e2e.support.reader import Reader
from harness.processes import ROOT
from waiting import poll

from benchmarks.training import processes
from benchmarks.training.steps import Step, Steps

FEWEST, MOST = 2, 3
STORE_PORT = 29400
SOURCES = [ROOT / "benchmarks/training", ROOT / "sdk/python/src"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONPATH": f"{ROOT}:{SOURCES[1]}"}
POD_IP = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}

Json = dict[str, Any]


class Work(NamedTuple):
    model: str
    # In each step.
    sleep: float
    is_gated: bool = True
    # Fields of the operator's resource that are not to have their defaults.
    settings: Json | None = None

    @property
    def steady(self) -> int:
        """A group that falls apart again before this step has not recovered."""
        return 25 if self.model == "tiny" else 3


class Job(ABC):
    def __init__(self, work: Work) -> None:
        self.work, self.name = work, f"training-{secrets.token_hex(4)}"
        self.directory = Path(os.environ["EC_CLUSTER_DIR"], "log", self.name)
        self.directory.mkdir()
        # That of the group which last ran steadily.
        self.size = 0
        self.steps = Steps(self.directory / "steps")
        self.arguments = [str(self.directory), work.model, str(work.sleep)]
        self.exits: processes.Exits | None = None

    @abstractmethod
    def admit(self, count: int) -> float:
        """Lets this many more ranks start, and returns when that was."""

    @abstractmethod
    def kill(self, rank: Step) -> float:
        """Returns when that was, as `evict` does."""

    @abstractmethod
    def evict(self, rank: Step) -> float: ...

    @abstractmethod
    def has_exited(self) -> bool: ...

    @abstractmethod
    def output(self) -> str:
        """What it has printed, to explain a failed run."""

    def replace(self) -> None:
        """Does what a controller would after a kill."""
        self.admit(1)

    def rest(self) -> None:  # noqa: B027
        """May leave the CPU to others until `prepare`."""

    def prepare(self) -> None:  # noqa: B027
        """Returns once it trains, and has nothing else under way."""

    def close(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)


class Pods(Job):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self.namespace = Namespace(self.name)
        self.namespace.make()
        self._made = 0

    @abstractmethod
    def create(self, pods: int) -> None:
        """Sees to it that this many more pods are made."""

    def admit(self, count: int) -> float:
        self.create(count)
        return gates.admit(self.namespace, count) if self.work.is_gated else time.time()

    def kill(self, rank: Step) -> float:
        first, killed = processes.find(rank.namespace, 1, self.name), time.time()
        os.kill(first, signal.SIGKILL)
        return killed

    def evict(self, rank: Step) -> float:
        evicted = time.time()
        self.namespace.evict(rank.pod)
        return evicted

    def has_exited(self) -> bool:
        return all(pod.phase not in ("Pending", "Running") for pod in self.namespace.pods())

    def output(self) -> str:
        names = [pod.name for pod in self.namespace.pods()]
        return "\n".join(f"{it}:\n{self.namespace.log(it)[-2000:]}" for it in names)

    def rest(self) -> None:
        (self.directory / "rest").touch()

    def prepare(self) -> None:
        resumed = time.time()
        (self.directory / "rest").unlink(missing_ok=True)
        poll("two steps", lambda: self.steps.count(since=resumed) > 1, 30)
        ranks = self.steps.ranks()
        self.exits = processes.Exits(processes.find(it.namespace, it.process) for it in ranks)

    def pod_spec(self, arguments: list[str], environment: list[Json], tool: str = "TORCH") -> Json:
        python = Path(os.environ[f"EC_{tool}_PYTHON"])
        container = {
            "name": "work",
            "image": "busybox:1.37",
            "command": [str(python), *arguments],
            "env": [*variables(**ENVIRONMENT), *environment],
        }
        spec: Json = {"containers": [container]}
        if self.work.is_gated:
            gates.add(spec)
        prefixes = {python.parents[1], python.resolve().parents[1]}
        host.mount(spec, *sorted(prefixes), *SOURCES, writable=self.directory)
        return spec

    def create_pod(self, spec: Json) -> None:
        metadata = {"name": f"job-{self._made}", "labels": {"number": str(self._made)}}
        pod = {"metadata": metadata, "spec": spec | {"restartPolicy": "Never"}}
        self.namespace.create("pods", pod)
        self._made += 1

    def close(self) -> None:
        def have_ended() -> bool:
            return all(pod.phase != "Running" for pod in self.namespace.pods())

        self.namespace.kubectl("delete", "ec,pods", "--all", "--grace-period=1", "--wait=false")
        self.namespace.remove()
        poll("the pods to end", have_ended)
        super().close()


class Operator(Pods):
    def __init__(self, work: Work, *, preload: bool, state: bool) -> None:
        super().__init__(work)
        self._preload, self._state, self._is_created = preload, state, False
        self._reader = Reader(self.namespace, "job")

    def create(self, pods: int) -> None:
        if self._is_created:
            self.namespace.patch("elasticclusters/job", {"spec": {"replicas": MOST}})
            return
        program = ["-m", "benchmarks.training.train", *self.arguments, *["state"] * self._state]
        self.create_cluster(pods, self.pod_spec(program, []))

    def create_cluster(self, replicas: int, pod_spec: Json) -> None:
        spec = {
            "minWorkers": FEWEST,
            "maxWorkers": MOST,
            "replicas": replicas,
            "process": {"mode": "PerRank"} | ({"preload": ["torch"]} if self._preload else {}),
            "template": {"spec": pod_spec},
            **(self.work.settings or {}),
        }
        kind = {"apiVersion": "elasticcluster.dev/v1", "kind": "ElasticCluster"}
        self.namespace.create("elasticclusters", kind | {"metadata": {"name": "job"}, "spec": spec})
        self._is_created = True

    def replace(self) -> None:
        """The operator does."""

    def output(self) -> str:
        return f"{super().output()}\n{self.namespace.get('elasticclusters/job').get('status')}"

    def prepare(self) -> None:
        def are_warm() -> bool:
            active = [it for it in self._reader.workers() if it["state"] == "Active"]
            return len(active) == self.size and all(it["ready"] for it in active)

        if self._preload:
            poll("warm interpreters", are_warm, 60)
        super().prepare()


class Torchrun(Pods):
    """The first pod hosts the rendezvous store, and has rank 0."""

    def __init__(self, work: Work, rendezvous: list[str], environment: dict[str, str]) -> None:
        super().__init__(work)
        self._rendezvous, self._environment = rendezvous, environment
        # An address and not a name, so that torchrun never waits for DNS to learn of the pod.
        spec = {
            "selector": {"number": "0"},
            "ports": [{"port": STORE_PORT}],
            "publishNotReadyAddresses": True,
        }
        service = self.namespace.create("services", {"metadata": {"name": "store"}, "spec": spec})
        self._store = service["spec"]["clusterIP"]

    def create(self, pods: int) -> None:
        for _ in range(pods):
            self.create_pod(self._spec(is_host=self._made == 0))

    def _spec(self, is_host: bool) -> Json:
        arguments = [
            *("-m", "torch.distributed.run"),
            f"--nnodes={FEWEST}:{MOST}",
            "--max-restarts=1000",
            "--local-addr=$(POD_IP)",
            "--rdzv-backend=c10d",
            "--rdzv-id=job",
            f"--rdzv-endpoint={'$(POD_IP)' if is_host else self._store}:{STORE_PORT}",
            f"--rdzv-conf={','.join([f'is_host={int(is_host)}', *self._rendezvous])}",
            *("-m", "benchmarks.training.train", *self.arguments),
        ]
        spec = self.pod_spec(arguments, [POD_IP, *variables(**self._environment)])
        # Ranks go by address, and those of the first node sort first.
        spec["nodeSelector"] = {"kubernetes.io/hostname": "node1" if is_host else "node2"}
        return spec
