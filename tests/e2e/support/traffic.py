"""Steady requests through a cluster's Service, from a pod beside its workers."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.support import manifests
from e2e.support.cluster import Cluster
from waiting import poll

CALLERS = 3


@contextmanager
def no_failed_request(cluster: Cluster, node: str | None = None) -> Iterator[None]:
    """For the workers of `manifests.counters`."""
    namespace, name = cluster.namespace, f"traffic-{secrets.token_hex(2)}"
    spec = manifests.template(
        "traffic",
        SERVICE=namespace.url_of(cluster.name),
        SHARDS=str(cluster.status()["shards"]["count"]),
        CALLERS=str(CALLERS),
    )["spec"]
    del spec["topologySpreadConstraints"]
    spec |= {"terminationGracePeriodSeconds": 1} | ({"nodeName": node} if node else {})
    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def outcomes() -> list[str]:
        return namespace.log(name).splitlines()

    def wait_for_every_caller() -> int:
        """Returns how many requests have ended by then."""
        seen = len(outcomes())
        wanted = {f"caller-{number + 1} ok" for number in range(CALLERS)}
        return len(
            poll("an answer to each caller", lambda: wanted <= {*(it := outcomes())[seen:]} and it)
        )

    try:
        before = wait_for_every_caller()
        yield
        # Until an old pod has gone, the Service may still send to it.
        poll("the old pods to go", lambda: not any(it.is_terminating for it in namespace.pods()))
        wait_for_every_caller()
        failed = [line for line in outcomes()[before:] if not line.endswith(" ok")]
        assert failed == [], f"{len(failed)} requests failed: {failed[:10]}"
    finally:
        namespace.delete_pods(name, force=True)
