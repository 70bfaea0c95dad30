"""`elastic-cluster ui`, with a person's own kubeconfig, as Chromium shows it."""

import re
from contextlib import closing

import pytest
from api.support import kueue
from api.support.cluster import Cluster
from api.support.people import administrator, person
from browser import ANNOUNCEMENT, MARKUP
from harness.manifests import CONTAINER, sharded
from harness.processes import free_port

pytest_plugins = ["browser"]


@pytest.fixture
def ui(visit, cleanup):
    def ui(ec, options=""):
        return visit(
            cleanup.enter_context(ec.background(f"ui demo {options}")).wait_for(ANNOUNCEMENT)[1]
        )

    return ui


def test_the_page_follows_a_cluster_through_a_failure_to_its_deletion(create, ui, tmp_path):
    cluster, port = create(**sharded(2)), free_port()
    cluster.join(0, attributes={"zone": MARKUP})
    lost = cluster.join(1)
    cluster.wait_until_settled(2)
    ec = administrator(cluster.namespace, tmp_path)

    tab = ui(ec, f"--port {port}")

    assert f":{port}/" in tab.url
    assert "in use" in ec.refusal(f"ui demo --port {port}")
    tab.expect("#identity").to_contain_text(f"{cluster.namespace.name} / demo")
    tab.column("Attributes").to_have_text([f"zone={MARKUP}", ""])
    tab.column("Shards").to_have_text(["1", "1"])

    lost.crash()
    lost.pod.end(137, message=MARKUP)

    tab.expect("#events .Warning").to_contain_text(MARKUP)
    tab.expect("#timeline .failure").to_have_count(1)
    tab.expect("#moves").to_contain_text("demo-1 → demo-0")
    tab.figure("Workers").to_have_text("1 of 2")
    tab.check_that_markup_stayed_text()

    cluster.namespace.delete(cluster.path)
    tab.expect("#stale").to_contain_text('"demo" not found')
    cluster.create()
    tab.expect("#stale").to_be_hidden()
    tab.figure("Failures").to_have_text("0")
    tab.excuse_failed_polls()


def test_someone_who_may_only_get_the_resource_is_told_what_is_missing(settled, ui, tmp_path):
    tab = ui(person(settled.namespace, tmp_path, "get"))

    tab.figure("Shards").to_have_text("4 of 4")
    tab.expect("#succession .worker").to_have_text(["demo-0", "demo-1"])
    tab.expect("#notes li").to_contain_text(["only status is shown", "events are not shown"])
    tab.expect("#workers th").to_have_text(["#", "Worker", "State", "Rank", "Pod"])
    tab.expect("#shards").to_be_hidden()


def test_a_held_place_is_not_counted_even_by_someone_who_sees_only_status(create, ui, tmp_path):
    cluster = create(stability={"replacementWaitSeconds": 600})
    lost, _ = cluster.form(2)
    tab = ui(person(cluster.namespace, tmp_path, "get"))
    tab.figure("Workers").to_have_text("2 of 2")

    lost.crash()
    lost.pod.end(137)

    tab.figure("Workers").to_have_text("under 2")
    tab.expect_health("Waiting", "warn")


def test_an_avoided_node_is_shown_with_its_reason_and_for_how_long(create, ui, tmp_path):
    cluster = create(maxWorkers=1)
    tab = ui(administrator(cluster.namespace, tmp_path))
    tab.figure("Workers").to_have_text("0 of 1")
    tab.expect("#avoided").to_be_hidden()

    cluster.pod(0).bind("bad").reject("UnexpectedAdmissionError", MARKUP)
    cluster.join(0, serial=2)

    tab.expect("#avoided li").to_contain_text([re.compile(r"^bad for \d+\s\w+ more")])
    tab.expect("#avoided li").to_contain_text(f"UnexpectedAdmissionError: {MARKUP}")
    tab.check_that_markup_stayed_text()


@pytest.fixture
def queued(control_plane, operator, namespace):
    """A cluster that needs three GPUs, in a queue that has two."""
    container = CONTAINER | {"resources": {"limits": {kueue.RESOURCE: "1"}}}
    spec = {"minWorkers": 3, "maxWorkers": 3, "template": {"spec": {"containers": [container]}}}
    cluster = Cluster(operator, namespace, **spec)
    cluster.manifest["metadata"]["labels"] = {kueue.QUEUE_LABEL: namespace.name}
    with kueue.installed(control_plane), kueue.Queue(namespace, 2), closing(cluster):
        yield cluster.create()


def test_a_wait_for_admission_is_shown_with_its_queue_and_its_reason(queued, ui, tmp_path):

    tab = ui(administrator(queued.namespace, tmp_path))

    tab.expect_health("Queued", "busy")
    tab.figure("Admission").to_have_text("Queued")
    tab.expect("#figures").to_contain_text(f"in the queue {queued.namespace.name}")
    tab.expect("h1").to_contain_text(re.compile("is not admitted: .*quota"))

    queued.edit(minWorkers=2)
    for index in range(2):
        queued.join(index)
    tab.figure("Admission").to_have_text("More awaited")

    queued.edit(replicas=2)
    tab.figure("Admission").to_have_text("No wait")
    tab.expect_health("Running", "good")
