"""The stream that carries an agent's calls is the same API as the one over HTTP."""

import json
import time

import pytest
from api.support.stream import LENGTH, Stream
from api.support.worker import encoded
from harness.keys import claims_of
from harness.manifests import sharded
from waiting import wait_for


@pytest.fixture
def worker(create):
    """One that has a shard, and sends no heartbeats of its own."""
    cluster = create(**sharded(1, maxWorkers=1, tolerance={"heartbeatTimeoutSeconds": 300}))
    (worker,) = cluster.form(1)
    worker.fall_silent()
    return worker


def heartbeat(worker, **fields):
    return "POST", "heartbeat", {"runId": worker.run_id, "immediate": True} | fields


def refusal(reply):
    status, body = reply
    return status, body["code"]


def test_each_call_gets_the_answer_that_it_gets_over_http(worker):
    checkpoint = {"runId": worker.run_id, "token": worker.grants()[0], "checkpoint": encoded(b"a")}
    calls = [
        ("PUT", "shards/0/checkpoint", checkpoint),
        ("PUT", "shards/0/checkpoint", checkpoint | {"token": 1}),
        ("GET", "shards/0/checkpoint", None),
        ("GET", "route?key=a", None),
        ("GET", "heartbeat", None),
        ("POST", "nothing", {}),
        heartbeat(worker, runId="another"),
    ]
    with Stream(worker.cluster, worker.token) as stream:
        for method, route, body in calls:
            status, answer = stream.call(method, route, body)
            reply = worker.cluster.call(method, route, worker.token, body)
            assert (status, answer) == (reply.status, reply.body or None)
        _, answer = stream.call(*heartbeat(worker))
        assert answer["assignment"] == worker.call(*heartbeat(worker)[:2]).ok()["assignment"]
        assert refusal(stream.call(*heartbeat(worker, runId=1))) == (400, "malformed")
        assert refusal(stream.call("GET", "no such path")) == (400, "malformed")
        assert refusal(stream.call("GET", "events")) == (404, "not-found")


def test_a_call_that_is_held_holds_up_no_other(worker):
    with Stream(worker.cluster, worker.token) as stream:
        _, answer = stream.call(*heartbeat(worker))
        stream.send("GET", f"routes?after={answer['revision']}")
        held = stream.send(*heartbeat(worker, immediate=False, revision=answer["revision"]))
        prompt = stream.send("GET", "route?key=a")

        order = [stream.receive()["id"] for _ in range(3)]

    assert order.index(prompt) < order.index(held)


def test_a_ping_comes_back_and_the_stream_goes_on(worker):
    with Stream(worker.cluster, worker.token) as stream:
        stream.send_frame(b"")

        assert stream.response.fp.read(LENGTH.size) == LENGTH.pack(0)
        assert stream.call(*heartbeat(worker))[0] == 200


def test_only_a_pod_of_the_namespace_can_open_one(worker, namespace):
    for token, code in (("nonsense", "unauthenticated"), (namespace.token(), "forbidden")):
        with Stream(worker.cluster, token) as stream:
            assert json.load(stream.response)["code"] == code
    assert worker.cluster.call("GET", "stream", worker.token).refusal == (400, "malformed")


def test_its_token_is_checked_at_each_call_and_can_be_replaced(worker, control_plane):
    claims = claims_of(worker.token) | {"exp": int(time.time()) + 5}
    with Stream(worker.cluster, control_plane.signing_key.sign(claims)) as stream:
        assert stream.response.status == 101

        wait_for(lambda: stream.call(*heartbeat(worker))[0] == 401)

        assert refusal(stream.call("GET", "state")) == (401, "unauthenticated")
        assert stream.call(*heartbeat(worker), token=worker.token)[0] == 200
        assert stream.call(*heartbeat(worker))[0] == 200


@pytest.mark.parametrize(
    "data", [LENGTH.pack(3) + b"abc", LENGTH.pack(3 << 20)], ids=["junk", "huge"]
)
def test_a_frame_that_is_no_call_ends_it(worker, data):
    with Stream(worker.cluster, worker.token) as stream:
        stream.socket.sendall(data)
        assert stream.receive() is None


def test_a_pods_ninth_stream_closes_its_first(worker, cleanup):
    streams = []
    for _ in range(9):
        streams.append(cleanup.enter_context(Stream(worker.cluster, worker.token)))
        assert streams[-1].call(*heartbeat(worker))[0] == 200

    assert streams[0].receive() is None
    assert streams[1].call(*heartbeat(worker, metrics={}, padding="x" * 100_000))[0] == 200
    assert streams[1].call(*heartbeat(worker))[0] == 200
