"""The installed chart, and the operator that it runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from e2e.support.namespace import Namespace, Pod
from harness.chart import CHART
from harness.https import Server
from waiting import poll

NAME = "elastic-cluster"
USER = f"system:serviceaccount:{NAME}:{NAME}"
URL_HOST = f"{NAME}.{NAME}.svc"
namespace = Namespace(NAME)


def image() -> str:
    pod = namespace.get(f"deployments/{NAME}")["spec"]["template"]["spec"]
    return pod["containers"][0]["image"]


def server(replica: Pod, ca: str) -> Server:
    """Dials the pod, which takes the network of scripts/cluster."""
    return Server(replica.address, 8443, ca, URL_HOST)


def lease() -> dict:
    return (namespace.get(f"leases/{NAME}") or {}).get("spec", {})


def leader() -> Pod:
    """Waits until both replicas are ready, no other is left, and one of them holds the Lease."""

    def find() -> Pod | None:
        pods, holder = namespace.pods(), lease().get("holderIdentity") or ""
        if len(pods) != 2 or not all(pod.is_running and pod.container["ready"] for pod in pods):
            return None
        return next((pod for pod in pods if holder.startswith(pod.name)), None)

    return poll("two replicas and a leader", find)


def leader_alone_on_its_node() -> Pod:
    """The chart asks for replicas on different nodes, but does not insist."""

    def find() -> Pod | None:
        first = leader()
        (standby,) = (pod for pod in namespace.pods() if pod.name != first.name)
        if standby.node != first.node:
            return first
        namespace.delete_pods(standby.name)
        return None

    return poll("replicas on different nodes", find)


def wait_for_next_leader(previous: dict) -> float:
    """Returns when the Lease was taken from its previous holder."""

    def taken() -> str | None:
        now = lease()
        has_changed = now.get("holderIdentity") not in (None, "", previous["holderIdentity"])
        return now["acquireTime"] if has_changed else None

    acquired = poll("the next leader", taken)
    return datetime.fromisoformat(acquired.replace("Z", "+00:00")).timestamp()


def scale(replicas: int) -> None:
    namespace.kubectl("scale", f"deployment/{NAME}", f"--replicas={replicas}")


@contextmanager
def absent() -> Iterator[None]:
    """No replica exists inside it. They are on their way back when it ends."""
    try:
        scale(0)
        poll("no replica", lambda: not namespace.pods())
        yield
    finally:
        scale(2)


def begin_roll() -> None:
    namespace.kubectl("rollout", "restart", f"deployment/{NAME}")


def roll() -> None:
    begin_roll()
    namespace.kubectl("rollout", "status", f"deployment/{NAME}", "--timeout=3m")
    leader()


def upgrade(*settings: str) -> None:
    options = [f"--set={it}" for it in settings]
    namespace.helm("upgrade", NAME, CHART, "--reuse-values", "--wait", *options)
    leader()


@contextmanager
def restored() -> Iterator[None]:
    """Puts the release back as it was, even after an uninstall."""
    values = namespace.helm("get", "values", NAME, "--output=yaml")
    try:
        yield
    finally:
        options = ["--install", "--reset-values", "--values=-", "--wait"]
        namespace.helm("upgrade", NAME, CHART, *options, stdin=values)
        leader()
