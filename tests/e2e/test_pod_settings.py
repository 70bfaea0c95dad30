"""What the operator makes of a memory limit, the host's network, a quota and a probe."""

import pytest
from e2e.support import manifests
from e2e.support.cluster import condition, says
from waiting import poll, stays


@pytest.mark.parametrize("mode", ["PerShard", "PerWorker"])
def test_a_process_that_is_killed_for_lack_of_memory_is_named_so(cluster, mode):
    spec = (
        manifests.shards(replicas=1, count=1) if mode == "PerShard" else manifests.coordinators(1)
    )
    greedy = {"command": ["tail", "/dev/zero"], "resources": {"limits": {"memory": "256Mi"}}}
    spec["template"]["spec"]["containers"][0] |= greedy
    cluster.apply(spec)

    last = cluster.wait_for_status("a failure", lambda it: it["failures"]["total"])["failures"][
        "last"
    ]

    assert last["exitCode"] == 137
    assert "OOMKilled" in last["message"]


def test_agents_on_the_hosts_network_reach_the_operator(cluster):
    cluster.namespace.lift_pod_security()
    spec = manifests.ranks(2)
    spec["template"]["spec"]["hostNetwork"] = True
    cluster.apply(spec)

    cluster.wait_for_ranks(2)

    cluster.wait_for_pods(2)
    assert all(pod.address == pod.raw["status"]["hostIP"] for pod in cluster.namespace.pods())
    assert cluster.wait_for_ready(2)["failures"]["total"] == 0


@pytest.mark.long
def test_a_quota_with_no_room_for_a_surge_is_named_and_without_a_surge_the_pods_roll(cluster):
    namespace = cluster.namespace
    namespace.kubectl("create", "quota", "two-pods", "--hard=pods=2")
    poll("a count", lambda: namespace.get("resourcequotas/two-pods")["status"].get("used"))
    old = {it["pod"] for it in cluster.start(manifests.shards())["succession"]}

    cluster.apply(manifests.shards(VERSION="2"))
    status = cluster.wait_for_status("a stall", lambda it: condition(it, "Stalled"))

    stalled = condition(status, "Stalled")
    assert stalled["reason"] == "NoRoomToSurge"
    assert "rollout.maxSurge" in stalled["message"]
    assert "exceeded quota: two-pods" in stalled["message"]
    assert {pod.name for pod in namespace.running_pods()} == old

    cluster.edit(rollout={"maxSurge": 0})
    status = cluster.settle(2)

    assert old.isdisjoint(it["pod"] for it in status["succession"])
    assert (status["failures"]["total"], condition(status, "Stalled")) == (0, None)
    assert cluster.history().violations() == []


@pytest.mark.long
def test_without_a_surge_a_version_that_fails_its_readiness_probe_costs_one_pod(cluster):
    def probed(command: str) -> dict:
        spec = manifests.coordinators(2) | {"rollout": {"maxSurge": 0, "minReadySeconds": 1}}
        probe = {"exec": {"command": [command]}, "periodSeconds": 2}
        spec["template"]["spec"]["containers"][0]["readinessProbe"] = probe
        return spec

    old = {it["pod"] for it in cluster.start(probed("true"))["succession"]}

    def is_held_up(status: dict) -> bool:
        members = {it["pod"] for it in status["succession"]}
        # The new pod stays on trial, outside the group.
        return len(members) == 1 and members < old and says(status, "fails its readinessProbe")

    cluster.apply(probed("false"))
    cluster.wait_for_status("word of the probe", is_held_up)

    assert stays(lambda: len(old & {it.name for it in cluster.namespace.running_pods()}), 1, 6)
