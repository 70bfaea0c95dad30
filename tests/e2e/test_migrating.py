"""The manifests of examples/migrating. Only the StatefulSet's original can run here."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml
from e2e.support import host, manifests, volumes
from e2e.support.cluster import Cluster, condition
from e2e.support.namespace import Namespace
from harness.processes import ROOT
from training.history import PYTHONPATH
from waiting import poll

EXAMPLES = ROOT / "examples/migrating"


def example(name: str) -> list[dict]:
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))


def apply(base: Cluster, resource: dict) -> Cluster:
    base.namespace.lift_pod_security()
    base.namespace.apply(resource)
    return Cluster(base.namespace, base.journal, resource["metadata"]["name"])


def pytorch_job(python: Path) -> dict:
    """With this machine's PyTorch and examples/training in place of the image."""
    (job,) = example("pytorchjob")
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    variables = {"PATH": f"{python.parent}:/bin", "PYTHONPATH": PYTHONPATH, "USER": "trainer"}
    container |= {"image": "busybox:1.37", "workingDir": "/app"}
    container["env"] = manifests.variables(**variables)
    host.mount(pod, python.parents[1], ROOT)
    for script in ("train", "check"):
        source = {"path": str(ROOT / f"examples/training/{script}.py"), "type": "File"}
        pod["volumes"].append({"name": script, "hostPath": source})
        container["volumeMounts"].append({"name": script, "mountPath": f"/app/{script}.py"})
    return job


@pytest.mark.alone
def test_the_pytorch_job_passes_its_check_and_trains_with_one_torchrun_a_pod(cluster, python):
    job = apply(cluster, pytorch_job(python))

    status = job.wait_for_end(seconds=300)

    assert (status["phase"], status["failures"]["total"]) == ("Succeeded", 0)
    first, second = (job.namespace.log(pod.name) for pod in job.namespace.pods())
    ranks = [sorted(re.findall(r"rank (\d) of 4 starts", log)) for log in (first, second)]
    assert ranks == [["0", "1"], ["2", "3"]]
    assert "held-out" in first
    assert all("a matrix product took" in log for log in (first, second))
    (original,), (moved,) = example("before/pytorchjob"), example("pytorchjob")
    assert (
        original["spec"]["pytorchReplicaSpecs"]["Master"]["template"] == moved["spec"]["template"]
    )


@pytest.mark.alone
@pytest.mark.long
def test_the_pytorch_job_without_launcher_fails_at_once_and_names_that_field(cluster, python):
    resource = pytorch_job(python)
    resource["spec"]["process"] = {"mode": "PerRank", "perWorker": 2}

    status = apply(cluster, resource).wait_for_end()

    assert status["failures"]["total"] == 1
    assert "process.launcher" in condition(status, "Failed")["message"]


@pytest.mark.alone
@pytest.mark.long
def test_the_example_check_says_how_slow_a_node_was(cluster, python):
    resource = pytorch_job(python)
    resource["spec"]["maxWorkers"] = 1
    resource["spec"]["process"]["check"]["command"][-1] = "1e-9"

    event = apply(cluster, resource).wait_for_event("NodeSuspected")

    assert re.search(r"a matrix product took \S+ s on cpu, and the limit is 1e-09 s", event["note"])


def test_the_job_sets_pods_know_their_indexes_and_reach_the_coordinator_by_name(cluster):
    (resource,) = example("jobset")
    job = apply(cluster, resource)

    status = job.wait_for_end()

    assert (status["phase"], status["failures"]["total"]) == ("Succeeded", 0)
    logs = [job.namespace.log(pod.name) for pod in job.namespace.pods()]
    assert [re.findall(r"index (\d) has sent", log) for log in logs] == [["0"], ["1"], ["2"]]
    assert "the sum is 5050" in logs[0]


@pytest.fixture
def storage_class(cluster, nodes, tmp_path) -> Iterator[str]:
    with volumes.local_class(cluster.namespace, tmp_path, "node1", "node2") as name:
        yield name


def members(namespace: Namespace, other_than: set[str]) -> tuple[set[str], dict]:
    """Waits for two new, ready pods. Returns their names, and by hostname what they have and saw.

    A pod is ready only after it has reached itself and its peer by name.
    """

    def ready() -> list | None:
        pods = namespace.pods()
        new = [it for it in pods if it.name not in other_than and it.is_running]
        return pods if len(pods) == sum(it.container["ready"] for it in new) == 2 else None

    pods = poll("two new, ready pods", ready)
    seen = r"member (\d+) sees (\S+) with id (\S+)"
    return {pod.name for pod in pods}, {
        pod.raw["spec"]["hostname"]: (pod.node, re.findall(seen, namespace.log(pod.name)))
        for pod in pods
    }


def test_a_stateful_sets_names_and_volumes_are_taken_over_and_stay_through_a_rollout(
    cluster, storage_class
):
    namespace = cluster.namespace
    (service, original), (moved,) = example("before/statefulset"), example("statefulset")
    for resource in (original, moved):
        resource["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = storage_class
    moved["spec"]["stability"] = {"windowSeconds": 1}
    namespace.lift_pod_security()
    namespace.apply(service, original)
    pods, before = members(namespace, other_than=set())
    claims = {it["metadata"]["uid"] for it in namespace.list("persistentvolumeclaims")}
    _, seen_by_second = before["store-1"]
    assert [it[:2] for it in seen_by_second] == [("1", "store-0"), ("1", "store-1")]
    assert len({it[2] for it in seen_by_second}) == 2

    namespace.kubectl("delete", "statefulset/store", "service/store", "--cascade=foreground")
    store = apply(cluster, moved)
    pods, adopted = members(namespace, other_than=pods)
    assert adopted == before

    store.wait_for_ready(2)
    moved["spec"]["template"]["metadata"]["labels"]["version"] = "2"
    namespace.apply(moved)
    _, rolled = members(namespace, other_than=pods)
    assert rolled == before

    status = store.wait_for_ready(2)
    assert sorted(it["worker"] for it in status["succession"]) == ["store-0", "store-1"]
    assert status["failures"]["total"] == 0
    assert {it["metadata"]["uid"] for it in namespace.list("persistentvolumeclaims")} == claims
