"""A request that is wrong gets a problem document, changes nothing and harms nobody else."""

import contextlib
import json
import select
from collections import Counter
from http.client import parse_headers

import pytest
from api.support.worker import ROLE
from harness.https import to_reply
from harness.manifests import sharded
from waiting import wait_for

MALFORMED, TOO_LARGE, STALE = (400, "malformed"), (413, "too-large"), (409, "stale-token")
WRITES = [
    ("POST", "register"),
    ("POST", "heartbeat"),
    ("POST", "unregister"),
    ("POST", "permits"),
    ("PUT", "state"),
    ("PUT", "shards/0/checkpoint"),
]


@pytest.fixture
def coordinator(settled):
    worker = settled.workers[0]
    ledger, grants = settled.ledger(), worker.grants()
    yield worker
    assert settled.ledger() == ledger
    assert worker.grants() == grants


@pytest.mark.parametrize(("method", "route"), WRITES)
def test_a_body_that_is_not_the_right_json_is_malformed(settled, coordinator, method, route):
    for body in (b"", b"{", b"null", b"{}", b"\xff\xfe", b'{"runId": 7}', b"[" * 100_000):
        assert settled.call(method, route, coordinator.token, body).refusal == MALFORMED, body[:20]


@pytest.mark.parametrize(
    ("method", "route", "fields", "refusal"),
    [
        ("POST", "register", {"runId": ""}, MALFORMED),
        ("POST", "register", {"runId": "a" * 37}, MALFORMED),
        ("POST", "register", {"runId": "a/b"}, MALFORMED),
        ("POST", "register", {"startedAt": "yesterday"}, MALFORMED),
        ("POST", "register", {"attributes": {"a": "b" * 1_024}}, TOO_LARGE),
        ("POST", "heartbeat", {"revision": -1}, MALFORMED),
        ("POST", "heartbeat", {"revision": 2**64}, MALFORMED),
        ("POST", "heartbeat", {"metrics": {f"m{it}": 1 for it in range(33)}}, TOO_LARGE),
        ("PUT", "shards/0/checkpoint", {"token": 1, "checkpoint": "not base64"}, MALFORMED),
        ("PUT", "shards/-1/checkpoint", {"token": 1, "checkpoint": ""}, MALFORMED),
        ("PUT", "shards/4/checkpoint", {"token": 1, "checkpoint": ""}, (404, "not-found")),
        ("POST", "heartbeat", {"preparing": [-1]}, MALFORMED),
        ("POST", "heartbeat", {"peerPort": 65_536}, MALFORMED),
        ("POST", "permits", {"shard": -1, "token": 1, "sequence": 1}, MALFORMED),
        ("POST", "permits", {"shard": 0, "token": 1}, MALFORMED),
        ("DELETE", "state", {}, (405, "method-not-allowed")),
        ("POST", "unknown", {}, (404, "not-found")),
    ],
)
def test_a_wrong_field_or_route_is_refused(coordinator, method, route, fields, refusal):
    assert coordinator.call(method, route, **fields).refusal == refusal


@pytest.mark.parametrize(
    ("route", "refusal"),
    [
        ("cluster-state?limit=many", MALFORMED),
        ("cluster-state?after=-1", MALFORMED),
        ("route", MALFORMED),
        ("routes?after=latest", MALFORMED),
        ("workers/nobody", (404, "not-found")),
        ("shards/0/checkpoint", (404, "not-found")),
        ("shards/4294967296/checkpoint", (404, "not-found")),
        ("shards/acme/checkpoint", (404, "not-found")),
    ],
)
def test_a_wrong_read_is_refused(settled, route, refusal):
    assert settled.read(route).refusal == refusal


def test_an_event_id_that_is_none_of_ours_is_malformed(settled):
    assert settled.read("events", headers={"Last-Event-ID": "latest"}).refusal == MALFORMED


@pytest.mark.parametrize(
    ("name", "refusal"),
    [("absent", (404, "unknown-cluster")), ("Demo", MALFORMED), ("a%2Fb", MALFORMED)],
)
def test_a_cluster_that_does_not_or_could_not_exist_is_refused(
    settled, operator, coordinator, name, refusal
):
    path = f"/v1/namespaces/{settled.namespace.name}/clusters/{name}/register"

    reply = operator.running()[0].server.call("POST", path, coordinator.token, {"runId": "a"})

    assert reply.refusal == refusal


def test_fields_from_a_later_version_are_ignored(coordinator):
    assert coordinator.call("POST", "register", novelty={"a": 1}).status == 200
    assert coordinator.call("POST", "heartbeat", novelty=[1], immediate=True).status == 200


def test_a_write_needs_the_current_token_and_must_come_from_its_holder(settled, coordinator):
    other, shard, grants = settled.workers[1], coordinator.shards()[0], coordinator.grants()

    for error in (-1, 1):
        assert coordinator.store(shard, b"x", token=grants[shard] + error).refusal == STALE
        assert coordinator.publish("x", term=grants[ROLE] + error).refusal == STALE
    assert other.store(shard, b"x", token=grants[shard]).refusal == STALE
    assert other.publish("x", term=grants[ROLE]).refusal == STALE


def test_checkpoints_and_state_are_taken_up_to_their_limits_and_no_further(create):
    few, many = create("few", **sharded(1)), create("many", **sharded(128))

    for cluster, limit in ((few, 4_096), (many, 2_048)):
        worker = cluster.join(0)
        wait_for(worker.shards)
        assert worker.store(0, bytes(limit)).status == 204
        assert worker.store(0, bytes(limit + 1)).refusal == TOO_LARGE
    assert worker.publish("x" * (16_384 - len('""'))).status == 204
    assert worker.publish("x" * 16_384).refusal == TOO_LARGE


@pytest.fixture(scope="module")
def replicas(operator):
    return {"leader": operator.running()[0], "standby": operator.start()}


@pytest.fixture(params=["leader", "standby"])
def connection(request, replicas, settled):
    """A plain client, which reconnects after `Connection: close` and hides no other break."""
    replica = replicas[request.param]
    wait_for(lambda: settled.read("cluster-state", replica=replica).status == 200)
    with contextlib.closing(replica.server.connect()) as connection:
        # After this the TLS session tickets have been read, so whatever comes next is an answer.
        connection.request("GET", "/health")
        read_reply(connection).ok()
        yield connection


def begin_registration(connection, cluster, token, length):
    """Sends the head of the request, and none of its body."""
    headers = {"Authorization": f"Bearer {token}", "Content-Length": length}
    connection.request("POST", f"{cluster.prefix}/register", headers=headers)


def has_answer(connection, within):
    return bool(select.select([connection.sock], [], [], within)[0])


def read_reply(connection):
    response = connection.getresponse()
    return to_reply(response.status, response.headers, response.data)


def test_an_oversized_body_is_refused_before_it_has_all_arrived(settled, coordinator, connection):
    begin_registration(connection, settled, coordinator.token, length=1 << 30)
    connection.send(b" " * ((2 << 20) + 1))

    assert read_reply(connection).refusal == TOO_LARGE


def test_a_body_that_trickles_in_is_cut_off_while_heartbeats_go_on(
    settled, coordinator, connection
):
    answers = coordinator.answers
    begin_registration(connection, settled, coordinator.token, length=1_000)

    for _ in range(60):
        connection.send(b" ")
        if has_answer(connection, within=0.9):
            break
    else:
        pytest.fail("each byte bought more time")

    assert read_reply(connection).refusal == (408, "too-slow")
    assert coordinator.answers > answers


def test_a_refusal_decided_before_the_body_does_not_break_the_next_request(settled, connection):
    for _ in range(3):
        begin_registration(connection, settled, "nonsense", length=2)
        has_answer(connection, within=0.2)
        connection.send(b"{}")

        assert read_reply(connection).refusal == (401, "unauthenticated")


def test_a_client_that_floods_is_throttled_and_no_worker_loses_its_lease(create):
    cluster = create(**sharded(2, minWorkers=2))
    flooder, neighbour = cluster.form(2)
    grants, holds, answers = neighbour.grants(), len(cluster.holds()), neighbour.answers
    body, replies = json.dumps({"runId": flooder.run_id}), Counter()
    request = (
        f"POST {cluster.prefix}/register HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {flooder.token}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )

    # Pipelined, since one request at a time from Python can stay under the limit.
    with contextlib.closing(cluster.operator.running()[0].server.connect()) as connection:
        connection.connect()
        with connection.sock.makefile("rb") as incoming:
            while replies.total() < 50_000 and (
                replies[429] < 500 or neighbour.answers < answers + 3
            ):
                connection.send(request.encode() * 50)
                for _ in range(50):
                    status, headers = int(incoming.readline().split()[1]), parse_headers(incoming)
                    reply = to_reply(status, headers, incoming.read(int(headers["Content-Length"])))
                    assert status == 200 or reply.refusal == (429, "too-many-requests")
                    replies[status] += 1

    assert replies[429] >= 500
    assert neighbour.answers > answers
    assert cluster.call("GET", "cluster-state", neighbour.token).ok()["failures"]["total"] == 0
    assert (neighbour.grants(), len(cluster.holds())) == (grants, holds)
