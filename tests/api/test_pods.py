"""Which pods the operator makes, deletes and lets in."""

import pytest
from api.support.kubelet import Pod
from api.support.operator import AGENT_IMAGE
from harness.manifests import CONTAINER, claim, selecting, sharded
from waiting import stays, wait_for, wait_to_match

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def test_a_pod_takes_only_labels_and_annotations_from_the_templates_metadata(create):
    metadata = {"name": "mine", "namespace": "default", "finalizers": ["example.com/keep"]}
    metadata["labels"] = {"team": "a", "elasticcluster.dev/worker": "forged"}
    metadata["annotations"] = {"note": "b"}
    cluster = create(template={"metadata": metadata})

    made = cluster.pod(1).get()["metadata"]

    assert made["labels"] == {
        "team": "a",
        "elasticcluster.dev/cluster": "demo",
        "elasticcluster.dev/worker": "demo-1",
    }
    assert made["annotations"]["note"] == "b"
    assert "finalizers" not in made
    (owner,) = made["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (cluster.get()["metadata"]["uid"], True)
    assert "finalizers" not in cluster.get()["metadata"]


def test_the_chosen_container_runs_under_the_agent_and_is_never_restarted(create, operator):
    side = {"name": "side", "image": "side"}
    work = CONTAINER | {"args": ["--fast"], "env": [{"name": "MINE", "value": "1"}]}
    given = {"containers": [side, work], "restartPolicy": "Always"}
    given |= {"terminationGracePeriodSeconds": 5, "initContainers": [side | {"name": "setup"}]}
    cluster = create(
        template={"spec": given}, process={"container": "work", "stopGraceSeconds": 100}
    )

    spec = cluster.pod(0).get()["spec"]

    side, work = spec["containers"]
    assert "command" not in side
    assert side["env"] == [{"name": "EC_WORKER_INDEX", "value": "0"}]
    assert work["command"][1:] + work["args"] == ["agent", "--", "work", "--fast"]
    env = {it["name"]: it["value"] for it in work["env"]}
    assert env["EC_OPERATOR_URL"].rstrip("/") == operator.url
    assert (env["EC_CLUSTER"], env["MINE"]) == ("demo", "1")
    mounts = tuple(it["mountPath"] + "/" for it in work["volumeMounts"])
    for path in (env["EC_TOKEN_FILE"], env["EC_CA_FILE"], work["command"][0]):
        assert path.startswith(mounts)
    sources = [
        it for each in spec["volumes"] for it in each.get("projected", {}).get("sources", [])
    ]
    audiences = [it.get("serviceAccountToken", {}).get("audience") for it in sources]
    assert "elasticcluster.dev" in audiences
    assert [it["image"] for it in spec["initContainers"]] == [AGENT_IMAGE, "side"]
    assert env["EC_TERMINATION_LOG"] == work["terminationMessagePath"]
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert spec["restartPolicy"] == "Never"
    assert spec["terminationGracePeriodSeconds"] > 100


def test_a_restricted_template_makes_a_pod_that_restricted_admission_accepts(create, namespace):
    namespace.label({"pod-security.kubernetes.io/enforce": "restricted"})
    lax = {"metadata": {"generateName": "lax-"}, "spec": {"containers": [CONTAINER]}}
    wait_for(lambda: namespace.call("POST", "pods?dryRun=All", lax).status == 403)

    cluster = create(
        template={"spec": {"containers": [CONTAINER | {"securityContext": RESTRICTED}]}}
    )

    assert wait_to_match(cluster.pod_names, ["demo-0-1", "demo-1-1"])


def test_pods_that_only_look_like_the_clusters_are_neither_deleted_nor_let_in(create, namespace):
    labels = {"elasticcluster.dev/cluster": "demo", "elasticcluster.dev/worker": "demo-7"}
    lookalike = Pod.create(namespace, "demo-7-1", labels).start()
    namesake = Pod.create(namespace, "demo-1-1", {}).start()
    cluster = create()
    own = cluster.join(0)

    degraded = cluster.wait_for(worldSize=1, Degraded={"reason": "PodCreationFailed"})["Degraded"]
    assert "demo-1-1" in degraded["message"]
    for pod in (lookalike, namesake):
        assert cluster.worker(pod).call("POST", "register").refusal == (403, "pod-not-selected")

    cluster.edit(suspend=True)
    wait_for(own.pod.is_going)
    cluster.wait_for(phase="Suspended")
    assert not lookalike.is_going()
    assert not namesake.is_going()


def test_kubectl_scale_adds_pods_and_removes_the_coordinators_last(create, namespace):
    cluster = create(maxWorkers=3, replicas=2)
    coordinator = cluster.join(1)
    cluster.join(0)
    cluster.wait_until_settled(2)

    namespace.kubectl("scale", "ec/demo", "--replicas=9")
    cluster.join(2)
    cluster.wait_until_settled(3)
    scale = namespace.get(f"{cluster.path}/scale")
    assert scale["status"] == {"replicas": 3, "selector": "elasticcluster.dev/cluster=demo"}

    namespace.kubectl("scale", "ec/demo", "--replicas=1")
    status = cluster.wait_until_settled(1)
    wait_to_match(cluster.pod_names, [coordinator.pod.name])
    assert status["rescales"][-1]["type"] == "ScaleDown"
    assert sorted(status["rescales"][-1]["removed"]) == ["demo-0", "demo-2"]
    assert status["failures"]["total"] == 0


def test_suspending_removes_the_pods_and_keeps_checkpoints_and_state(create):
    cluster = create(**sharded(1, maxWorkers=1))
    (first,) = cluster.form(1)
    first.store(0, b"kept").ok()
    first.publish({"step": 3}).ok()

    cluster.edit(suspend=True)
    status = cluster.wait_for(phase="Suspended", worldSize=0, replicas=0, shards={"unowned": 1})
    assert (status["Suspended"]["status"], status["Stalled"]["status"]) == ("True", "False")
    assert "Ready" not in status
    assert first.pod.is_going()
    assert first.grants() == {}

    cluster.edit(suspend=False)
    second = cluster.join(0, serial=2)
    assert cluster.wait_until_settled(1)["failures"]["total"] == 0
    assert [it.checkpoint for it in second.holds if it.shard == 0] == ["a2VwdA=="]
    assert second.state["value"] == {"step": 3}


def test_a_rollout_gives_each_worker_a_second_pod_and_uses_no_name_twice(create):
    cluster = create(**sharded(2, rollout={"minReadySeconds": 0}))
    old = cluster.form(2)

    cluster.edit(template={"metadata": {"labels": {"version": "2"}}})

    for _ in old:
        known = {it.pod.name for it in cluster.workers}
        (name,) = wait_for(lambda known=known: set(cluster.pod_names()) - known)
        index = int(name.split("-")[1])
        assert not old[index].pod.is_going()
        assert cluster.join(index, serial=2).name == old[index].name
        wait_for(old[index].pod.is_going)
        old[index].pod.force_delete()
    assert cluster.wait_until_settled(2)["failures"]["total"] == 0
    assert cluster.pod_names() == ["demo-0-2", "demo-1-2"]

    cluster.edit(suspend=True)
    for worker in cluster.workers[2:]:
        wait_for(worker.pod.is_going)
        worker.pod.force_delete()
    cluster.wait_for(phase="Suspended", replicas=0)
    cluster.edit(suspend=False)
    wait_to_match(cluster.pod_names, ["demo-0-3", "demo-1-3"])


def test_a_finished_jobs_pod_is_kept_with_a_deadline_that_ends_its_other_container(
    create, namespace
):
    containers = [CONTAINER, {"name": "logs", "image": "logs"}]
    process = {"mode": "PerRank", "stopGraceSeconds": 7}
    cluster = create(maxWorkers=1, template={"spec": {"containers": containers}}, process=process)
    (worker,) = cluster.form(1)
    worker.extra = {"finishedEpoch": worker.assignment["epoch"]}
    cluster.wait_for(phase="Succeeded")
    assert "activeDeadlineSeconds" not in worker.pod.get()["spec"]

    (work,) = worker.pod.get()["status"]["containerStatuses"]
    ended = {"exitCode": 0, "reason": "Completed", "finishedAt": "2020-01-01T00:01:40Z"}
    statuses = [work | {"state": {"terminated": ended}, "ready": False}, work | {"name": "logs"}]
    status = {"startTime": "2020-01-01T00:00:00Z", "containerStatuses": statuses}
    namespace.patch(f"{worker.pod.path}/status", {"status": status})

    wait_to_match(worker.pod.get, {"spec": {"activeDeadlineSeconds": 100 + 7}})
    assert not worker.pod.is_going()


def test_with_a_selector_workers_are_named_after_pods_that_are_never_made_or_deleted(
    create, namespace
):
    cluster = create(**sharded(2, selector=selecting()))
    workers = cluster.form(2)
    extra = cluster.join(2)

    wait_to_match(lambda: extra.assignment, {"state": "Spare", "grants": []})
    assert [it.name for it in workers] == ["pod-0", "pod-1"]
    assert cluster.status()["selector"] == "app=demo"

    cluster.edit(suspend=True)
    cluster.wait_for(phase="Suspended", worldSize=0)
    assert stays(lambda: [it.pod.is_going() for it in cluster.workers], [False] * 3, seconds=1)
    assert len(namespace.list("pods")) == 3


def test_a_pod_that_loses_its_label_is_drained_at_no_charge(create, namespace):
    cluster = create(**sharded(2, selector=selecting()))
    staying, leaving = cluster.form(2)

    namespace.patch(leaving.pod.path, {"metadata": {"labels": {"app": None}}})

    assert cluster.wait_until_settled(1)["failures"]["total"] == 0
    assert (staying.shards(), leaving.shards()) == ([0, 1], [])


@pytest.mark.parametrize(
    "selector",
    [
        selecting(),
        {"matchExpressions": [{"key": "app", "operator": "In", "values": ["another", "demo"]}]},
        {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
    ],
    ids=["one value", "several values", "any value"],
)
def test_a_pod_that_two_clusters_select_belongs_to_the_older_until_that_is_deleted(
    create, namespace, selector
):
    older = create("older", selector=selector)
    # A ledger takes nobody in its first second, so the two cannot share a creation time. Were
    # they compared by name, "newer" would win.
    worker = older.worker(Pod.create(namespace, "shared", {"app": "demo"}).start()).join()
    older.wait_until_settled(1)
    newer = create("newer", selector=selecting())
    newer.wait_for(observedGeneration=1, replicas=0)
    turncoat = newer.worker(worker.pod)

    assert turncoat.call("POST", "register").refusal == (403, "pod-not-selected")

    older.close()
    turncoat.join()
    assert newer.wait_until_settled(1)["coordinator"]["pod"] == worker.pod.name


def test_a_selector_that_is_not_valid_is_reported_and_takes_no_pod_from_another(create):
    either = {"key": "app", "operator": "In", "values": ["demo", "two words"]}
    invalid, valid = (
        create("a", selector={"matchExpressions": [either]}),
        create("b", selector=selecting()),
    )

    valid.form(1)

    stalled = invalid.wait_for(Stalled={"reason": "InvalidSelector"})["Stalled"]
    assert "spec.selector" in stalled["message"]


def test_a_pod_with_volumes_that_loses_its_label_has_no_successor_until_it_goes(create, namespace):
    cluster = create(maxWorkers=1, volumeClaimTemplates=[claim("data")])
    (worker,) = cluster.form(1)

    namespace.patch(worker.pod.path, {"metadata": {"labels": {"elasticcluster.dev/cluster": None}}})

    degraded = cluster.wait_for(Degraded={"reason": "PodCreationFailed"})["Degraded"]
    assert "demo-0-1 has lost the label" in degraded["message"]
    assert cluster.pod_names() == []
    worker.pod.force_delete()
    assert wait_for(cluster.pod_names) == ["demo-0-2"]
