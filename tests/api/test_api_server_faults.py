"""The operator, when calls to the API server fail, hang, arrive late or go unanswered."""

import contextlib
import json
import time
from urllib.parse import parse_qs

import pytest
from api.support import proxy as calls
from api.support.cluster import Cluster
from api.support.namespace import Namespace
from api.support.operator import Operator
from api.support.worker import holdings
from harness.manifests import selecting, sharded
from waiting import stays, wait_for, wait_to_match


@pytest.fixture
def operator(install, proxy):
    operator = install()
    operator.start(proxy)
    return operator


@pytest.fixture(scope="module")
def start_aside(control_plane, tmp_path_factory):
    """Starts a cluster, with an operator and a proxy of its own, that lasts for the module.

    Two tests mostly wait. Begun first and judged last, they do that while the others run.
    """
    with contextlib.ExitStack() as stack:

        def start(**spec):
            namespace = Namespace(control_plane)
            proxy = stack.enter_context(contextlib.closing(calls.Proxy(control_plane)))
            operator = Operator(namespace, tmp_path_factory.mktemp("operator"), [namespace])
            stack.callback(operator.stop)
            operator.start(proxy)
            cluster = stack.enter_context(contextlib.closing(Cluster(operator, namespace, **spec)))
            return cluster.create(), proxy

        yield start


@pytest.fixture(scope="module", autouse=True)
def edited_in_silence(start_aside):
    cluster, proxy = start_aside(replicas=1)
    cluster.form(1)
    assert proxy.silence_watches() >= 2
    cluster.edit(replicas=2)
    return cluster


@pytest.fixture(scope="module", autouse=True)
def left_alone(start_aside):
    cluster, proxy = start_aside(**sharded(4, minWorkers=2))
    workers = cluster.form(2)
    cluster.wait_for_event("ScaleUp")
    cluster.wait_for_event("CoordinatorChanged")
    proxy.delay(calls.ANY, seconds=1.1)

    def observe():
        return [it.line for it in proxy.matching(calls.WRITES_BUT_THE_LEASE)], holdings(workers)

    return observe, observe(), time.monotonic()


def test_while_no_ledger_write_lands_nobody_hears_of_a_change_even_across_a_restart(
    operator, create, proxy
):
    lease = {"heartbeatTimeoutSeconds": 30}
    cluster = create(**sharded(4, selector=selecting(), tolerance=lease))
    (first,) = cluster.form(1)
    wait_to_match(lambda: first.answer, {"leaseMilliseconds": 30_000})
    outage = proxy.refuse(calls.LEDGER_WRITES)
    stored, revision, before = cluster.ledger(), cluster.revision(), holdings([first])
    second = cluster.worker(cluster.selected_pod("second").start())

    wait_for(lambda: second.call("POST", "register").refusal[0] == 503 and outage.struck)
    cluster.wait_for(Stalled={"reason": "LedgerNotStored"})
    second.resume()
    operator.restart(proxy)
    struck = outage.struck
    wait_for(lambda: outage.struck > struck + 1)

    assert cluster.ledger() == stored
    assert first.answer["revision"] == revision
    assert holdings([first]) == before
    assert second.answers == 0
    outage.lift()
    second.rejoin()
    assert cluster.wait_until_settled(2)["failures"]["total"] == 0


def test_a_ledger_write_whose_answer_is_lost_takes_effect_once(create, proxy):
    cluster = create(**sharded(4, selector=selecting()))
    (first,) = cluster.form(1)
    lost = proxy.lose_answers(calls.LEDGER_WRITES, times=3)

    second = cluster.join(1)

    status = cluster.wait_until_settled(2)
    assert lost.struck == 3
    assert (status["epoch"], status["failures"]["total"]) == (2, 0)
    assert (len(first.shards()), len(second.holds)) == (2, 2)


def test_late_pod_events_a_lost_answer_and_a_restart_make_no_extra_pod_and_delete_none(
    operator, create, proxy
):
    cluster = create(maxWorkers=4, replicas=1, tolerance={"heartbeatTimeoutSeconds": 30})
    cluster.form(1)
    late = proxy.hold_events(calls.POD_WATCHES)
    proxy.lose_answers(calls.POD_CREATIONS, times=1)

    cluster.edit(replicas=3)
    # A conflict shows that the operator has tried again to make a pod that it has not heard of.
    wait_for(lambda: any(it.status == 409 for it in proxy.matching(calls.POD_CREATIONS)))
    unfinished = proxy.refuse(calls.POD_CREATIONS)
    cluster.edit(replicas=4)
    wait_for(lambda: any(b"demo-3-1" in it.body for it in proxy.matching(calls.POD_CREATIONS)))
    operator.restart(proxy)
    unfinished.lift()
    cluster.pod(3)
    late.lift()

    for index in (1, 2, 3):
        cluster.join(index)
    assert cluster.wait_until_settled(4)["failures"]["total"] == 0
    made = [json.loads(it.body) for it in proxy.matching(calls.POD_CREATIONS) if it.status == 201]
    assert sorted(it["metadata"]["name"] for it in made) == [f"demo-{n}-1" for n in range(4)]
    assert proxy.matching("^DELETE") == []


def test_a_call_that_is_never_answered_times_out_while_heartbeats_go_on(create, proxy):
    cluster = create(**sharded(2, maxWorkers=1, tolerance={"heartbeatTimeoutSeconds": 6}))
    (worker,) = cluster.form(1)
    before = holdings([worker])
    swallowed = proxy.swallow(calls.LEDGER_WRITES, times=1)

    assert worker.store(0, b"patient").refusal == (503, "unavailable")

    assert swallowed.struck == 1
    wait_for(lambda: worker.store(0, b"patient").status == 204)
    assert holdings([worker]) == before
    assert cluster.status()["failures"]["total"] == 0


def test_an_outage_longer_than_a_lease_stops_no_worker_and_is_charged_to_none(create, proxy):
    cluster = create(**sharded(2, minWorkers=2, tolerance={"heartbeatTimeoutSeconds": 5}))
    workers = cluster.form(2)
    before = holdings(workers)

    outage = proxy.refuse(calls.ANY)
    wait_to_match(lambda: workers[0].answer, {"degraded": True})
    assert stays(lambda: holdings(workers), before, seconds=3)
    outage.lift()

    wait_for(lambda: workers[0].store(workers[0].shards()[0], b"back").status == 204)
    assert holdings(workers) == before
    assert cluster.read("cluster-state").ok()["failures"]["total"] == 0


def test_an_edit_takes_effect_although_the_watches_have_gone_silent(edited_in_silence):
    cluster = edited_in_silence

    wait_to_match(cluster.pod_names, ["demo-0-1", "demo-1-1"], timeout=90)

    cluster.join(1)
    assert cluster.wait_until_settled(2)["failures"]["total"] == 0
    assert len(cluster.workers[0].holds) == 1


def test_a_settled_cluster_writes_nothing_for_a_minute_though_the_api_server_is_slow(left_alone):
    observe, before, since = left_alone

    assert stays(observe, before, seconds=max(1, since + 60 - time.monotonic()))


def test_the_operator_asks_for_no_pods_but_its_own_and_those_that_a_cluster_selects(
    install, create_for, proxy
):
    operator = install()
    operator.start(proxy)
    create_for(operator, "made", maxWorkers=1).form(1)
    create_for(operator, selector=selecting()).form(1)

    queries = (parse_qs(it.line.partition("?")[2]) for it in proxy.matching(r"^GET \S*/pods\?"))

    own = ["app.kubernetes.io/name=elastic-cluster", "elasticcluster.dev/cluster", "app=demo"]
    assert {it["labelSelector"][0] for it in queries if "fieldSelector" not in it} == set(own)
    # Only the API server's cache can answer a list for each of a thousand selectors.
    first = proxy.matching(r"^GET \S*/pods\?.*labelSelector=app%3Ddemo")[0]
    assert parse_qs(first.line.partition("?")[2])["resourceVersion"] == ["0"]
