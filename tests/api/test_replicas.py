"""The operator's own succession, with two replicas."""

import time

import pytest
from api.support import proxy as calls
from api.support.events import EventStream
from api.support.kubelet import Pod
from api.support.operator import LEASE
from api.support.worker import ROLE, encoded, holdings
from harness.manifests import selecting, sharded
from waiting import stays, wait_for, wait_to_match

SELECTED = {"selector": selecting(), "maxWorkers": 3}
# Far more than a takeover needs, so that a busy machine cannot make a lease lapse.
ROOMY = {"heartbeatTimeoutSeconds": 30}


def wait_for_full_leases(workers, seconds):
    for worker in workers:
        wait_to_match(lambda worker=worker: worker.answer, {"leaseMilliseconds": seconds * 1_000})


def wait_until_all_have_heard_from_a_successor(workers, revision):
    wait_for(lambda: all(it.answer["revision"] > revision for it in workers))


def test_a_standby_forwards_calls_refusals_and_events_to_the_leader(install, create_for):
    operator = install()
    leader, standby = operator.start(), operator.start()
    for replica in (leader, standby):
        labels = {"app.kubernetes.io/name": "elastic-cluster"}
        Pod.create(operator.home, replica.name, labels).start(replica.address)
    cluster = create_for(operator, **sharded(2, **SELECTED))
    wait_for(lambda: cluster.read("cluster-state", replica=standby).status == 200)
    worker = cluster.worker(cluster.selected_pod("pod-0").start())
    worker.replica = standby

    with EventStream(cluster, replica=standby) as stream:
        worker.join()
        seen = stream.until(kind="ShardGranted", shard=1)

    cluster.wait_until_settled(1)
    assert worker.store(0, b"forwarded").status == 204
    assert cluster.read("shards/0/checkpoint").ok() == {"checkpoint": encoded(b"forwarded")}
    assert worker.store(0, b"", token=1).refusal == (409, "stale-token")
    assert cluster.call("GET", "state", None, replica=standby).refusal == (401, "unauthenticated")
    assert cluster.read("route?key=a", replica=standby) == cluster.read("route?key=a")
    with EventStream(cluster, after=seen[-2].id, replica=standby) as stream:
        assert stream.next() == seen[-1]
    assert worker.answer["replicas"] == [
        f"{it.address}:{operator.port}" for it in (leader, standby)
    ]
    assert operator.lease()["holderIdentity"].startswith(leader.name)
    assert not standby.leads()


def test_a_leader_that_is_asked_to_stop_gives_up_the_lease(install):
    operator = install()
    leader = operator.start()

    leader.terminate()

    assert not operator.lease().get("holderIdentity")


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_the_standby_takes_over_and_no_worker_notices(install, create_for, end):
    operator = install()
    leader, standby = operator.start(), operator.start()
    cluster = create_for(operator, **sharded(6, tolerance=ROOMY, **SELECTED))
    workers = cluster.form(2)
    wait_for_full_leases(workers, 30)
    before, status, revision = holdings(workers), cluster.status(), cluster.revision()

    with EventStream(cluster, replica=standby) as stream:
        stream.next()
        getattr(leader, end)()
        wait_for(standby.leads)
        stream.wait_for_end()

    wait_until_all_have_heard_from_a_successor(workers, revision)
    assert operator.lease()["holderIdentity"].startswith(standby.name)
    assert (holdings(workers), cluster.status()) == (before, status)
    newcomer = cluster.join(2)
    assert cluster.wait_until_settled(3)["failures"]["total"] == 0
    assert len(newcomer.shards()) == 2


def test_a_patient_heartbeat_waits_out_a_takeover_and_loses_no_lease_by_it(install, create_for):
    operator = install()
    leader, standby = operator.start(), operator.start()
    cluster = create_for(operator, **sharded(1, selector=selecting(), tolerance=ROOMY))
    (worker,) = cluster.form(1)
    wait_for_full_leases([worker], 30)
    worker.fall_silent()
    worker.replica, revision = standby, worker.answer["revision"]
    assert worker.call("POST", "heartbeat", revision=revision, immediate=True).status == 200

    leader.kill()
    assert worker.call("POST", "heartbeat", revision=revision).refusal == (503, "unavailable")
    stranger = cluster.call("POST", "heartbeat", "x", {"runId": "x", "patient": True}, standby)
    assert (stranger.refusal, standby.leads()) == ((503, "unavailable"), False)
    sent = time.monotonic()
    reply = worker.call("POST", "heartbeat", revision=revision, patient=True)
    if reply.status == 503:
        # The standby has only now seen the last renewal, and taken it for a sign of life.
        reply = worker.call("POST", "heartbeat", revision=revision, patient=True)
    answer = reply.ok()

    assert answer["revision"] > revision
    assert 30 < answer["leaseMilliseconds"] / 1_000 <= 30 + time.monotonic() - sent


def test_ledgers_are_taken_over_in_turns_and_one_that_hangs_loses_its_turn(
    install, create_for, proxy
):
    count, longest_turn, call_deadline = 20, 1, 10
    operator = install()
    leader, _ = operator.start(), operator.start(proxy)
    clusters = [create_for(operator, f"demo{it}", **SELECTED) for it in range(count)]
    for cluster in clusters:
        wait_for(lambda cluster=cluster: cluster.status().get("firstLedgerUID"))
    proxy.hold_requests(calls.LEDGER_WRITES)
    began = time.monotonic()

    leader.terminate()

    wait_for(lambda: len({it.line for it in proxy.matching(calls.LEDGER_WRITES)}) == count)
    assert longest_turn < time.monotonic() - began < call_deadline
    assert not proxy.matching(r"^GET \S*/elasticclusters/")


def test_a_ledger_that_a_worker_needs_is_taken_over_before_the_rest(install, create_for, proxy):
    operator = install()
    leader, _ = operator.start(), operator.start(proxy)
    clusters = [create_for(operator, f"demo{it}", **SELECTED) for it in range(60)]
    for cluster in clusters:
        wait_for(lambda cluster=cluster: cluster.status().get("firstLedgerUID"))
    worker = clusters[0].worker(clusters[0].selected_pod("pod-0").start())
    proxy.hold_requests(calls.LEDGER_WRITES)

    def begun():
        lines = "".join(it.line for it in proxy.matching(calls.LEDGER_WRITES))
        return [it for it in clusters if f"/{it.name}?" in lines]

    leader.terminate()
    wait_for(begun)
    for cluster in (needed := [it for it in clusters if it not in begun()][::10]):
        # The answer is 404 until the new leader has seen the cluster.
        call = ("POST", "register", worker.token, {"runId": "x"})
        wait_for(lambda cluster=cluster, call=call: cluster.call(*call).status == 503)

    wait_for(lambda: set(needed) <= set(begun()))
    assert len(begun()) < len(clusters) - 8


def test_a_new_leader_renews_leases_before_it_has_listed_the_pods(install, create_for, proxy):
    operator = install()
    leader, standby = operator.start(), operator.start(proxy)
    cluster = create_for(operator, **sharded(2, tolerance=ROOMY))
    workers = cluster.form(2)
    before, pods, revision = holdings(workers), cluster.pod_names(), cluster.revision()
    listing = proxy.hold_requests(r"^GET \S*/pods\?")

    leader.terminate()
    wait_for(standby.leads)
    wait_until_all_have_heard_from_a_successor(workers, revision)

    assert listing.struck
    listing.lift()
    assert cluster.wait_until_settled(2)["failures"]["total"] == 0
    assert (holdings(workers), cluster.pod_names()) == (before, pods)


def test_nothing_that_a_frozen_leader_had_under_way_takes_effect_when_it_thaws(
    install, create_for, proxy
):
    operator = install()
    leader, standby = operator.start(proxy), operator.start()
    cluster = create_for(operator, **sharded(2, tolerance=ROOMY, **SELECTED))
    (source,) = cluster.form(1)
    source.releases = False
    target = cluster.join(1)
    (moving,) = wait_for(source.revoked)
    cluster.wait_for(shards={"moving": 1})

    # The write that would finish the move stays on its way until the standby has finished it.
    late = proxy.hold_requests(calls.LEDGER_WRITES)
    source.releases = True
    wait_for(lambda: late.struck)
    stale = proxy.matching(calls.LEDGER_WRITES)[-1]
    leader.freeze()
    source.replica = target.replica = standby
    wait_for(standby.leads)
    cluster.wait_until_settled(2)
    ledger, before = cluster.ledger(), holdings([source, target])

    late.lift()
    leader.thaw()
    source.replica = target.replica = leader

    assert wait_for(lambda: stale.status) == 409
    wait_for(lambda: not leader.leads())
    answers = target.answers
    wait_for(lambda: target.answers > answers + 1)
    assert (cluster.ledger(), holdings([source, target])) == (ledger, before)
    assert target.shards() == [moving]
    assert operator.lease()["holderIdentity"].startswith(standby.name)


def test_a_worker_that_stays_with_a_cut_off_leader_keeps_its_grants_until_the_tolerance_ends(
    install, create_for, proxy
):
    operator = install(outage_tolerance=8)
    leader, standby = operator.start(proxy), operator.start()
    lease = {"heartbeatTimeoutSeconds": 3}
    cluster = create_for(operator, **sharded(1, tolerance=lease, **SELECTED))
    (stranded,) = cluster.form(1)
    stranded.replica = leader

    proxy.refuse(calls.ANY)
    wait_for(standby.leads)
    successor = cluster.worker(cluster.selected_pod("successor").start())
    successor.replica = standby
    successor.join()

    wait_for(lambda: successor.grants().keys() == {0, ROLE})
    assert stranded.answer["degraded"]
    assert max(it.end for it in stranded.holds) <= min(it.start for it in successor.holds)
    assert stranded.call("POST", "heartbeat").refusal == (503, "unavailable")


def test_after_the_lease_is_deleted_one_leader_returns_and_the_workers_keep_their_grants(
    install, create_for
):
    operator = install()
    replicas = operator.start(), operator.start()
    cluster = create_for(operator, **sharded(6, tolerance=ROOMY, **SELECTED))
    workers = cluster.form(2)
    wait_for_full_leases(workers, 30)
    before, revision = holdings(workers), cluster.revision()

    operator.home.delete(LEASE)

    wait_until_all_have_heard_from_a_successor(workers, revision)
    assert holdings(workers) == before
    cluster.join(2)
    assert cluster.wait_until_settled(3)["failures"]["total"] == 0
    holder = operator.lease()["holderIdentity"]
    leaders = [it.name for it in replicas if holder.startswith(it.name)]
    wait_to_match(lambda: [it.name for it in replicas if it.leads()], leaders)
    assert stays(operator.lease, {"holderIdentity": holder}, seconds=1)
