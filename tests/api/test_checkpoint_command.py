"""The command `checkpoint`, on Kubernetes."""

import pytest
from api.support.people import administrator, person
from harness.manifests import sharded
from waiting import wait_for

ANNOTATION = "elasticcluster.dev/checkpoint"


@pytest.fixture
def worker(create):
    (worker,) = create(**sharded(2, maxWorkers=1)).form(1)
    worker.store(0, b"earlier").ok()
    return worker


def test_it_is_set_through_the_ledger_and_the_holder_saves_in_vain(worker, namespace, tmp_path):
    ec = administrator(namespace, tmp_path)
    before = ec.json("shards demo")
    assert ec("checkpoint get demo 0") == "earlier"
    worker.releases = False

    with ec.background("checkpoint set demo 0", stdin=ec.input(b"secret")) as setting:
        setting.wait_for("shard 0 is stopping on demo-0")
        worker.store(0, b"late").ok()
        worker.releases = True
        assert setting.last_line().endswith("will start from the new checkpoint")

    assert ec("checkpoint get demo 0") == "secret"
    assert ec.json("shards demo")[1]["token"] == before[1]["token"]
    objects = namespace.kubectl("get", "elasticclusters,elasticclusterledgers", "-o", "json").stdout
    assert ANNOTATION not in objects
    wait_for(lambda: "CheckpointReplaced" in ec("events demo"))


def test_the_right_to_edit_the_resource_is_not_enough(worker, namespace, tmp_path):
    editor = person(namespace, tmp_path, "get", "patch", on_ledgers=["get"])
    wait_for(lambda: "SHARD" in editor.start("shards demo").communicate()[0])

    assert 'cannot patch resource "elasticclusterledgers"' in editor.refusal(
        "checkpoint reset demo 0"
    )

    assert editor("checkpoint get demo 0") == "earlier"
