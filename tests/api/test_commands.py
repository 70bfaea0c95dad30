"""The commands for people: how they find a cluster, and what each person gets to see."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from api.support.people import administrator, person
from commands import Shell, column, facts
from harness.processes import BINARY, free_port


@pytest.fixture
def ec(settled, tmp_path):
    return administrator(settled.namespace, tmp_path)


def test_status_shards_and_events_agree_with_the_workers_and_the_resource(settled, ec):
    held = {shard: it for it in settled.workers for shard in it.shards()}
    settled.wait_for_event("CoordinatorChanged")
    settled.wait_for_event("ScaleUp")

    output, errors = ec.run("status demo")

    assert "Running: 2 workers in epoch 1" in output
    assert column(output, "LINE", "POD") == [it.pod.name for it in settled.workers]
    # This control plane has no Service for the operator.
    (note,) = errors.splitlines()
    assert note.startswith("this may be stale: the operator has no Service")
    assert f"in the namespace {settled.operator.home.name};" in note
    assert ec.json("status demo")["status"] == settled.get()["status"]
    assert [(it["worker"], it["token"]) for it in ec.json("shards demo")] == [
        (held[shard].name, held[shard].grants()[shard]) for shard in range(4)
    ]
    assert {it["message"] for it in ec.json("events demo")} == {
        it["note"] for it in settled.events()
    }


def test_the_cluster_is_found_as_kubectl_would_find_it(settled, control_plane, tmp_path):
    config, here = json.loads(control_plane.kubeconfig.read_text()), settled.namespace.name
    context = config["contexts"][0]["context"] | {"namespace": here}
    config["contexts"].append({"name": "here", "context": context})
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text(json.dumps(config))
    (tmp_path / "current.json").write_text(json.dumps({"current-context": "here"}))

    for options, variables in [
        (f"--kubeconfig .kube/config -n {here}", {}),
        ("--kubeconfig .kube/config --context here", {}),
        ("--context here", {"KUBECONFIG": "", "HOME": tmp_path}),
        ("", {"KUBECONFIG": "current.json:.kube/config"}),
    ]:
        assert Shell(tmp_path, (), variables).json(f"status demo {options}")["namespace"] == here

    ec = Shell(tmp_path, ("--kubeconfig", ".kube/config"))
    for options in ("", "--context here -n default"):
        assert ec.refusal(f"status demo {options}").endswith("not found in the namespace default")
    assert "nowhere" in ec.refusal("status demo --context nowhere")


def test_logs_names_a_container_that_no_pod_has(ec):
    assert ec.refusal("logs demo -c typo") == 'no pod has a container "typo"'


def test_it_is_a_plugin_of_kubectl(ec, tmp_path):
    (tmp_path / "kubectl-ec").symlink_to(BINARY)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    plugin = replace(ec, program=("kubectl", "ec"), variables=ec.variables | path)

    assert plugin("shards ec/demo") == ec("shards demo")
    assert "not found" in plugin.refusal("shards other")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("check", ["checkpoint"]),
        ("checkpoint ", ["get", "set", "reset", "help"]),
        ("logs demo --sh", ["--shard"]),
        ("status demo -o y", ["yaml"]),
        ("logs -n {namespace} d", ["demo"]),
        ("checkpoint get --namespace={namespace} ", ["demo"]),
        ("logs -n default d", []),
    ],
)
def test_kubectl_completes_the_plugin(settled, ec, typed, offered):
    words = typed.format(namespace=settled.namespace.name).split(" ")
    path = {"PATH": f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}"}
    kubectl = replace(ec, program=("kubectl", "__complete", "ec", *words), options=())

    *lines, directive = replace(kubectl, variables=ec.variables | path)("").splitlines()

    found = [it.split("\t")[0] for it in lines]
    assert [it for it in found if words[-1] or not it.startswith("-")] == offered
    assert directive == ":4"


@pytest.mark.parametrize(
    "line",
    [
        *("logs other", "checkpoint get other 0", "checkpoint reset other 0"),
        *("status other -w", "shards other", "events other", "ui other", "restart other"),
        *("promote other", "move other 0 a", "drain other a", "suspend other", "resume other"),
    ],
)
def test_an_unknown_cluster_is_named_with_its_namespace(settled, ec, line):
    refusal = ec.refusal(line)

    assert refusal.endswith(f'"other" not found in the namespace {settled.namespace.name}')


def test_someone_who_may_only_get_the_resource_sees_status_and_changes_nothing(settled, tmp_path):
    ec, before = person(settled.namespace, tmp_path, "get"), settled.get()

    output, errors = ec.run("status demo")

    assert facts(output)["Shards"] == "4 of 4 active"
    assert column(output, "LINE", "WORKER") == ["demo-0", "demo-1"]
    assert errors.startswith("only status is shown: ")
    assert 'cannot get resource "elasticclusterledgers"' in errors
    assert "ledger" in ec.refusal("shards demo")
    assert ec.refusal("events demo -o json") == "the events could not be read"
    assert 'cannot list resource "events"' in ec.json("status demo")["notes"][-1]
    for line in ("restart demo", "promote demo", "drain demo demo-0", "suspend demo"):
        assert 'cannot patch resource "elasticclusters"' in ec.refusal(line)
    assert settled.get() == before


def test_someone_with_no_rights_or_no_api_server_is_told_so(settled, tmp_path):
    ec = person(settled.namespace, tmp_path)
    assert 'cannot get resource "elasticclusters"' in ec.refusal("status demo")

    kubeconfig, port = ec.variables["KUBECONFIG"], settled.namespace.control_plane.server.port
    kubeconfig.write_text(kubeconfig.read_text().replace(f":{port}", f":{free_port()}"))
    assert "Connection refused" in ec.refusal("status demo")


def test_a_command_outlasts_failed_looks_and_owns_up_to_a_lost_answer(
    create, namespace, proxy, tmp_path
):
    cluster = create()
    cluster.form(2)
    ec = person(namespace, tmp_path, "get", "patch", proxy=proxy)

    failures = proxy.refuse("^GET", times=3)
    ec("resume demo")
    assert failures.struck == 3

    proxy.lose_answers("^PATCH")
    assert ec.refusal("suspend demo").endswith("if the request got through, it still stands")
    assert cluster.get()["spec"]["suspend"]


def test_status_says_what_is_missing_and_why(create, namespace, tmp_path):
    cluster = create(minWorkers=2, shards={"count": 1, "balance": {"by": "Load"}})
    cluster.join(0)
    cluster.pod(1).wait("ImagePullBackOff", "no such image")
    cluster.wait_for(Stalled={"status": "True"})

    output, errors = administrator(namespace, tmp_path).run("status demo")

    assert "no such image" in facts(output)["Stalled"]
    assert facts(output)["Workers"].startswith("0 of 2")
    assert "see --operator-namespace" in errors
