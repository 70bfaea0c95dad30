"""`backup`, `restore` and `list`, on Kubernetes."""

import json

import pytest
from api.support.cluster import Cluster
from api.support.namespace import Namespace
from api.support.people import administrator, person
from api.support.worker import encoded
from commands import Shell, table
from harness.manifests import sharded
from waiting import wait_for, wait_to_match


@pytest.fixture
def backed_up(create, namespace, tmp_path):
    """A cluster with the checkpoint `later`, whose backup.json has `earlier`."""
    cluster = create(**sharded(1, maxWorkers=1))
    (worker,) = cluster.form(1)
    worker.store(0, b"earlier").ok()
    (tmp_path / "backup.json").write_text(administrator(namespace, tmp_path)("backup demo"))
    worker.store(0, b"later").ok()
    return cluster


def wait_for_checkpoint(cluster, data):
    wait_to_match(lambda: cluster.read("shards/0/checkpoint").body, {"checkpoint": encoded(data)})


def test_a_backup_is_restored_in_another_namespace(backed_up, operator, control_plane, tmp_path):
    copy = Cluster(operator, Namespace(control_plane))

    administrator(copy.namespace, tmp_path)("restore backup.json")

    wait_for_checkpoint(copy, b"earlier")
    assert copy.get()["spec"] == backed_up.get()["spec"]
    wait_for_checkpoint(backed_up, b"later")
    everywhere = Shell(tmp_path, (), {"KUBECONFIG": control_plane.kubeconfig})
    listed = {it["NAMESPACE"] for it in table(everywhere("list -A"), "NAMESPACE")}
    assert listed >= {copy.namespace.name, backed_up.namespace.name}
    here = administrator(copy.namespace, tmp_path).json("list")
    assert [it["uid"] for it in here] == [copy.get()["metadata"]["uid"]]


def test_a_cluster_is_overwritten_only_on_request_and_by_what_can_replace_it(
    backed_up, namespace, tmp_path
):
    ec, uid = administrator(namespace, tmp_path), backed_up.get()["metadata"]["uid"]
    invalid = json.loads((tmp_path / "backup.json").read_text())
    invalid["resource"]["spec"]["minWorkers"] = 7
    (tmp_path / "invalid.json").write_text(json.dumps(invalid))
    without_ledgers = person(namespace, tmp_path, "get", "create", "delete")
    creator = person(namespace, tmp_path, "get", "create", "delete", on_ledgers=["get", "create"])

    assert ec.refusal("restore backup.json").endswith("see --overwrite")
    assert "minWorkers" in ec.refusal("restore invalid.json --overwrite")
    for line in ("restore backup.json --overwrite", "backup demo"):
        assert "elasticclusterledgers" in without_ledgers.refusal(line)
    wait_for(lambda: "cannot delete" in creator.refusal("restore backup.json --overwrite"))
    assert backed_up.get()["metadata"]["uid"] == uid
    wait_for_checkpoint(backed_up, b"later")

    ec("restore backup.json --overwrite")

    wait_for_checkpoint(backed_up, b"earlier")
