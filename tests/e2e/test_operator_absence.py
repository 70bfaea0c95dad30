"""With no replica of the operator at all, shards keep their leases through the API server."""

import time

import pytest
from e2e.support import manifests, release
from e2e.support.manifests import LEASE_SECONDS
from waiting import poll

pytestmark = pytest.mark.alone


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("seconds", [2 * LEASE_SECONDS, pytest.param(600, marks=pytest.mark.long)])
def test_no_shard_stops_and_failover_works_afterwards(cluster, nodes, record_seconds, seconds):
    cluster.start(manifests.shards(2))
    release.leader()
    began = time.time()

    try:
        release.scale(0)
        poll("no replica", lambda: not release.namespace.pods())
        time.sleep(seconds)
    finally:
        release.scale(2)
        release.leader()
    cluster.wait_for_checkpoints(after=time.time() + LEASE_SECONDS)

    history = cluster.history()
    record_seconds("longest gap with no replica", history.longest_gap(began, time.time() - 1))
    assert history.runs(since=began) == []
    assert cluster.settle(2)["failures"]["total"] == 0

    victim = cluster.namespace.running_pods()[0]
    held = cluster.runs_on(victim.name)
    killed = nodes.kill(victim)
    moved = max(run.first for run in cluster.wait_for_successors(held))
    record_seconds("from a kill after that to its shards running elsewhere", moved - killed)
    assert cluster.history().violations() == []


@pytest.mark.long
def test_workers_find_a_new_leader_before_its_service_does(cluster):
    def select(label):
        patch = {"spec": {"selector": {"late": label}}}
        release.namespace.patch("services/elastic-cluster", patch)

    cluster.start(manifests.shards(2))
    began = time.time()

    try:
        release.scale(0)
        poll("no replica", lambda: not release.namespace.pods())
        select("nothing")
        release.scale(2)
        release.leader()
        cluster.wait_for_checkpoints(after=time.time() + LEASE_SECONDS)
    finally:
        select(None)
        release.scale(2)

    assert cluster.history().runs(since=began) == []
