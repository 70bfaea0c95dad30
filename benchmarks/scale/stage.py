"""A control plane, and the operator's replicas on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from api.support.control_plane import ControlPlane
from api.support.kubelet import Pod
from api.support.namespace import Namespace
from api.support.operator import Operator, Replica

from benchmarks.scale.bench import Bench


@dataclass
class Stage:
    directory: Path
    plane: ControlPlane
    operator: Operator
    # Where the clusters go.
    namespace: Namespace
    binary: Path

    def add_replica(self) -> Replica:
        replica: Replica = self.operator.start(binary=self.binary)
        # From these pods the leader learns which other replicas to tell the workers of.
        labels = {"app.kubernetes.io/name": "elastic-cluster"}
        Pod.create(self.operator.home, replica.name, labels).start(replica.address)
        return replica

    def remove_replica(self, replica: Replica) -> None:
        """As a Deployment does. It returns once the replica has exited."""
        Pod(self.operator.home, replica.name).delete()
        replica.terminate()

    def leader(self) -> Replica:
        leader: Replica
        (leader,) = (it for it in self.operator.running() if it.leads())
        return leader

    def pids(self) -> dict[str, int]:
        """Of `etcd`, `API server`, `leader`, and the `standby` if there is one."""
        replicas = sorted(self.operator.running(), key=lambda it: not it.leads())
        daemons = dict(zip(("leader", "standby"), (it.daemon for it in replicas), strict=False))
        daemons |= {"API server": self.plane.api_server, "etcd": self.plane.etcd}
        return {name: daemon.process.pid for name, daemon in daemons.items()}


@contextmanager
def staged(bench: Bench, name: str, replicas: int = 2) -> Iterator[Stage]:
    """All of it is new, so that no figure owes anything to an earlier scenario."""
    directory = bench.directory(name)
    with ExitStack() as stack:
        stack.callback(rmtree, directory / "etcd", ignore_errors=True)
        plane = ControlPlane(directory)
        stack.callback(plane.stop)
        plane.start()
        operator = Operator(Namespace(plane), directory)
        stack.callback(operator.stop)
        stage = Stage(directory, plane, operator, Namespace(plane), bench.binary)
        for _ in range(replicas):
            stage.add_replica()
        yield stage
