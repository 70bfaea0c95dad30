"""All that matters is in the ledger, and nothing is written without a reason."""

import time

import pytest
from e2e.support import manifests, release
from e2e.support.history import Checkpoint

pytestmark = pytest.mark.alone


def timeless(status: dict) -> dict:
    conditions = [it | {"lastTransitionTime": None} for it in status["conditions"]]
    return status | {"conditions": conditions}


@pytest.mark.long
def test_a_settled_cluster_writes_nothing(cluster, nodes):
    def writes() -> list[str]:
        uris = (write["requestURI"] for write in nodes.writes_by(release.USER))
        return [uri for uri in uris if f"/namespaces/{cluster.namespace.name}/" in uri]

    spec = manifests.shards()
    spec["template"]["spec"]["containers"][0]["command"] = ["sleep", "3600"]
    cluster.apply(spec)
    cluster.wait_for_ready(2)
    # Events, and the audit log itself, trail the status that they belong to.
    time.sleep(3)
    settled = writes()

    time.sleep(1.5 * manifests.LEASE_SECONDS)

    assert settled != []
    assert writes() == settled


@pytest.mark.long
def test_a_restart_of_every_replica_at_once_loses_nothing(cluster):
    # With no replica left, only a lease that outlasts the restart keeps the shards running.
    before = cluster.start(manifests.shards() | {"tolerance": {"heartbeatTimeoutSeconds": 30}})
    began, lease = time.time(), release.lease()

    release.namespace.delete_pods(*(pod.name for pod in release.namespace.pods()))
    release.wait_for_next_leader(lease)
    release.leader()
    cluster.wait_for_checkpoints(after=time.time())

    # `Ready` lapses for a moment if the workers take some seconds to find the new leader.
    assert timeless(cluster.settle(2)) == timeless(before)
    assert cluster.history().runs(since=began) == []
    cluster.scale(1)
    cluster.settle(1)
    moved = cluster.history().runs(since=began)
    assert [Checkpoint.parse(run.given).number > 0 for run in moved] == [True, True]
    assert cluster.history().violations() == []
