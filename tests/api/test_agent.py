"""The real agent in a pod that the user has made: as a sidecar, and when it loses the operator."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import parse_headers
from pathlib import Path

import pytest
from api.support import kubelet
from api.support import proxy as calls
from api.support.agent import Pod
from harness.manifests import selecting, sharded
from harness.processes import BINARY
from local.router import Router
from waiting import PATIENCE, stays, wait_for, wait_to_match

COUNTER = Path(BINARY).parent / "examples" / "counter"
# Longer than any test waits, so that neither a lease nor a notice runs out.
LONG = 5 * PATIENCE
SPEC = {"selector": selecting(), "tolerance": {"heartbeatTimeoutSeconds": LONG}}


@pytest.fixture
def operator(install):
    operator = install()
    operator.start()
    return operator


@pytest.fixture
def pod(tmp_path, cleanup):
    return lambda cluster, name: Pod(cluster, name, tmp_path, cleanup)


def connections_to(replica):
    """The near end of each that is established, as the kernel lists it."""
    address = socket.inet_aton(replica.address)[::-1].hex().upper()
    far_end = f"{address}:{replica.operator.port:04X}"
    return set(re.findall(rf"(\S+) {far_end} 01 ", Path("/proc/net/tcp").read_text()))


def test_a_notice_ends_early_once_the_operator_has_stopped_answering(operator, create_for, pod):
    cluster = create_for(operator, **sharded(1, **SPEC))
    leaving = pod(cluster, "leaving")
    work = "trap 'echo work stops; exit' TERM; echo work runs; while :; do sleep 1 & wait; done"
    agent = leaving.agent(f"--notice-seconds={LONG}", "--", "sh", "-c", work)
    wait_for(lambda: "work runs" in leaving.log())

    agent.terminate()
    wait_to_match(lambda: cluster.read("workers/leaving").ok(), {"state": "Leaving"})
    operator.running()[0].kill()

    # A change of leader must not end it.
    assert stays(lambda: "work stops" in leaving.log(), False, seconds=1)
    wait_for(lambda: "work stops" in leaving.log())
    assert agent.wait(PATIENCE) == 0


def test_the_rust_client_counts_on_through_a_move_and_a_new_sidecar(operator, create_for, pod):
    cluster = create_for(operator, **SPEC, shards={"count": 2})
    first, second = pod(cluster, "first"), pod(cluster, "second")
    application, sidecar = first.run(COUNTER), first.agent("--notice-seconds=0")
    wait_for(lambda: first.counts(0) and first.counts(1))

    sidecar.terminate()
    assert sidecar.wait(PATIENCE) == 0
    stopped_at = [first.counts(shard)[-1] for shard in (0, 1)]
    first.agent()
    wait_for(lambda: all(first.counts(shard)[-1] > stopped_at[shard] for shard in (0, 1)))

    second.agent()
    second.run(COUNTER)
    wait_for(lambda: second.counts(1))
    application.terminate()
    assert application.wait(PATIENCE) == 0

    for shard in (0, 1):
        counts = first.counts(shard) + second.counts(shard)
        assert counts == list(range(1, len(counts) + 1))
    assert cluster.status()["failures"]["total"] == 0


def test_an_agent_in_a_crowd_has_a_connection_to_the_standby_before_it_needs_one(
    operator, create_for, pod
):
    standby = operator.start()
    for replica in operator.running():
        labels = {"app.kubernetes.io/name": "elastic-cluster"}
        kubelet.Pod.create(operator.home, replica.name, labels).start(replica.address)
    lease = {"heartbeatTimeoutSeconds": 4}
    cluster = create_for(operator, selector=selecting(), maxWorkers=1_000, tolerance=lease)
    assert not connections_to(standby)

    pod(cluster, "one").agent()

    wait_for(lambda: connections_to(standby))


def test_an_agent_does_not_dial_again_while_the_operator_waits_for_the_api_server(
    install, create_for, pod, proxy
):
    operator = install()
    leader = operator.start(proxy)
    cluster = create_for(operator, **SPEC)
    cluster.form(1)[0].fall_silent()
    before, write = connections_to(leader), proxy.hold_requests(calls.LEDGER_WRITES)

    pod(cluster, "one").agent()

    dialled = wait_for(lambda: connections_to(leader) - before)
    wait_for(lambda: write.struck)
    assert stays(lambda: dialled <= connections_to(leader), True, seconds=12)
    write.lift()
    cluster.wait_for(worldSize=2)


def test_work_runs_on_for_many_leases_while_a_new_leader_cannot_take_the_ledger_over(
    operator, create_for, pod, proxy
):
    leader, standby = operator.running()[0], operator.start(proxy)
    for replica in (leader, standby):
        labels = {"app.kubernetes.io/name": "elastic-cluster"}
        kubelet.Pod.create(operator.home, replica.name, labels).start(replica.address)
    lease = {"heartbeatTimeoutSeconds": 6}
    cluster = create_for(operator, **sharded(1, selector=selecting(), tolerance=lease))
    worker = pod(cluster, "one")
    worker.agent("--", "sh", "-c", "trap 'echo work stops' TERM; echo work runs; sleep 600 & wait")
    cluster.wait_until_settled(1)
    before, revision = worker.log().count("work "), cluster.revision()
    takeover = proxy.refuse(calls.LEDGER_WRITES)

    leader.terminate()

    assert stays(lambda: worker.log().count("work "), before, seconds=15)
    assert takeover.struck
    takeover.lift()
    wait_for(lambda: cluster.read("cluster-state").body.get("revision", 0) > revision)
    assert cluster.wait_until_settled(1)["failures"]["total"] == 0
    assert worker.log().count("work ") == before


def test_a_terminating_agent_offers_its_last_checkpoint_until_an_operator_is_back(
    operator, create_for, pod
):
    cluster = create_for(operator, **sharded(1, **SPEC))
    leaving = pod(cluster, "leaving")
    save = "trap 'printf 114 >$EC_CHECKPOINT_FILE; echo work stops; exit' TERM"
    agent = leaving.agent("--", "sh", "-c", f"{save}; echo work runs; sleep 600 & wait")
    wait_for(lambda: "work runs" in leaving.log())
    operator.running()[0].kill()

    agent.terminate()
    wait_for(lambda: "work stops" in leaving.log())
    # With nothing to hand in, it would give up after 5 s.
    assert stays(agent.poll, None, seconds=7)
    # The operator's URL leads to the first replica's address.
    operator.start(number=1)

    assert agent.wait(PATIENCE) == 0
    assert cluster.read("shards/0/checkpoint").ok() == {"checkpoint": "MTE0"}


def test_a_hop_is_addressed_to_the_peer_and_carries_the_callers_host_beside_that(
    operator, create_for, pod
):
    router = Router()
    cluster = create_for(operator, **sharded(1, shards={"routing": {"port": router.port}}, **SPEC))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE)
        port = listener.getsockname()[1]
        peer = cluster.worker(cluster.selected_pod("peer").start("127.0.0.1"))
        peer.extra = {"peerPort": port}
        peer.join(capabilities=["Routing"])
        cluster.wait_until_settled(1)
        pod(cluster, "entry").agent("--shared-host")
        wait_for(router.listens)

        answer = pool.submit(router.call, "/shards/0/", headers={"Host": "demo.svc"})

        with listener.accept()[0] as hop, hop.makefile("rb") as request:
            request.readline()
            headers = parse_headers(request)
            hop.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
    assert (headers["Host"], headers["Elastic-Cluster-Host"]) == (f"127.0.0.1:{port}", "demo.svc")
    assert answer.result().ok() == {}


def test_an_agent_that_cannot_write_its_work_directory_tells_the_kubelet_why(
    operator, create_for, pod, tmp_path
):
    stricken = pod(create_for(operator, **SPEC), "stricken")
    # Root could write to a directory whatever its mode.
    (obstacle := tmp_path / "obstacle").touch()
    stricken.settings |= {"EC_WORK_DIR": obstacle, "EC_TERMINATION_LOG": tmp_path / "message"}

    assert stricken.agent("--", "true").wait(PATIENCE) == 1

    message = (tmp_path / "message").read_text()
    assert message.startswith(f"the work directory {obstacle} cannot be written")
    assert "Not a directory" in message
