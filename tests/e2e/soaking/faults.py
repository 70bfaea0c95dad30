"""What can go wrong in a round. A fault of workers hits one in each of the clusters."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import TypeVar

from e2e.soaking.workload import Workload
from e2e.support import release
from e2e.support.certificates import Authority
from e2e.support.namespace import Pod
from e2e.support.nodes import Nodes
from harness.processes import CommandError

T = TypeVar("T")


def one_of(choices: Sequence[T], pick: int) -> T:
    if not choices:
        raise CommandError("there is no victim just now")
    return choices[pick % len(choices)]


class Faults:
    """One round. Victims are picked beforehand, since a fault can take the API server away."""

    def __init__(
        self, loads: list[Workload], nodes: Nodes, authority: Authority, pick: int
    ) -> None:
        self._nodes, self._authority, self._pick = nodes, authority, pick
        self._workers = {load: load.cluster.namespace.running_pods() for load in loads}
        holder = release.lease().get("holderIdentity") or ""
        self._leaders = [it for it in release.namespace.pods() if holder.startswith(it.name)]

    def calm(self) -> AbstractContextManager:
        return nullcontext()

    @contextmanager
    def leader_frozen(self) -> Iterator[None]:
        with self._disturbing(), self._nodes.frozen(one_of(self._leaders, self._pick)):
            yield

    @contextmanager
    def api_server_frozen(self) -> Iterator[None]:
        with self._disturbing(), self._nodes.api_server_frozen():
            yield

    @contextmanager
    def operator_absent(self) -> Iterator[None]:
        with self._disturbing(), release.absent():
            yield

    @contextmanager
    def worker_cut_off(self) -> Iterator[None]:
        victims = self._victims(offset=self._pick // 16)
        with self._disturbing(victims.__contains__), ExitStack() as stack:
            for pod in victims:
                stack.enter_context(self._nodes.pod_cut_off(pod))
            yield

    @contextmanager
    def node_cut_off(self) -> Iterator[None]:
        node = f"node{1 + self._pick // 16 % 2}"
        with self._disturbing(lambda pod: pod.node == node), self._nodes.node_cut_off(node):
            yield

    def kill_leader(self) -> None:
        with self._disturbing():
            self._nodes.kill(one_of(self._leaders, self._pick))

    def kill_worker(self) -> None:
        victims, killed = self._victims(), []
        with self._disturbing(killed.__contains__):
            for pod in victims:
                # It may have ended since it was picked.
                with suppress(CommandError):
                    self._nodes.kill(pod)
                    killed.append(pod)
            if not killed:
                raise CommandError("no victim was still running")

    def roll_operator(self) -> None:
        with self._disturbing():
            release.begin_roll()

    def delete_worker(self) -> None:
        self._delete(self._victims(), force=False)

    def force_delete_worker(self) -> None:
        victims = self._victims()
        with self._disturbing(victims.__contains__):
            self._delete(victims, force=True)

    def resize(self) -> None:
        for load in self._workers:
            load.cluster.scale(one_of(load.sizes, self._pick))

    def renew_certificate(self) -> None:
        with self._disturbing():
            self._authority.renew()

    def _victims(self, offset: int = 0) -> list[Pod]:
        victims = [one_of(pods, self._pick + offset) for pods in self._workers.values() if pods]
        if not victims:
            raise CommandError("no worker is running")
        return victims

    def _delete(self, victims: list[Pod], force: bool) -> None:
        for load, pods in self._workers.items():
            for pod in filter(victims.__contains__, pods):
                load.cluster.namespace.delete_pods(pod.name, force=force)

    @contextmanager
    def _disturbing(self, is_hit: Callable[[Pod], bool] = lambda pod: False) -> Iterator[None]:
        """Tells the judges of a fault that is no planned change, unless it found no victim."""
        start = time.time()
        yield
        for load, pods in self._workers.items():
            load.disturbances.add(start, time.time(), (pod.name for pod in pods if is_hit(pod)))


# Each round has one fault that lasts, up to this many seconds, and within it a sudden one.
LASTING = {
    Faults.calm: 10,
    Faults.leader_frozen: 20,
    Faults.api_server_frozen: 60,
    Faults.operator_absent: 40,
    Faults.worker_cut_off: 20,
    Faults.node_cut_off: 30,
}
KILLS = [Faults.kill_leader, Faults.kill_worker]
THROUGH_THE_API = [
    Faults.roll_operator,
    Faults.delete_worker,
    Faults.force_delete_worker,
    Faults.resize,
    Faults.renew_certificate,
]
