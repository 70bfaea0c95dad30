"""What one agent's router takes on at once, and that it has room again afterwards."""

import json
import resource
import selectors
import socket
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, IncompleteRead

import pytest
from local.application import Application
from local.clients import by_hops
from local.router import SERVE, Router, serving
from waiting import PATIENCE, stays, wait_for

CONNECTIONS, UNDER_WAY, WAITING, EXTRA = 8192, 1024, 512, 8
ANSWER_BYTES, BUFFERED_BYTES = 8 << 20, 256 << 20


@pytest.fixture(autouse=True)
def descriptors():
    """The usual soft limit is too low, for this process and for the server, which inherits it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, CONNECTIONS + UNDER_WAY), hard))


@pytest.fixture
def router():
    return Router()


@pytest.fixture
def app(start, router):
    """One worker, on which shard 0 runs and shard 1 has yet to start."""
    run = start(router.manifest("PerWorker", count=2), SERVE)
    app = Application(run.wait_for_notes("start")[0])
    app.wait_for_grant(0)
    app.call("POST", "shards/0/confirm")
    router.call("/shards/0/").ok()
    return app


@pytest.fixture
def connect():
    """Sends a request on a connection of its own, and does not read the answer."""
    with ExitStack() as stack:

        def connect(router, method, path, headers=None):
            connection = HTTPConnection("127.0.0.1", router.port, timeout=PATIENCE)
            stack.enter_context(closing(connection)).request(method, path, headers=headers or {})
            return connection

        yield connect


@pytest.fixture
def send(router, app, connect):
    return lambda path: connect(router, "POST", path)


def readable(sockets, seconds=0):
    with selectors.DefaultSelector() as selector:
        for it in sockets:
            selector.register(it, selectors.EVENT_READ)
        return {key.fileobj for key, _ in selector.select(seconds)}


def answered(connections, seconds=0):
    ready = readable([it.sock for it in connections], seconds)
    return [it for it in connections if it.sock in ready]


def hang_up(connections):
    for connection in connections:
        connection.close()


def test_only_so_many_requests_wait_for_a_shard_and_the_others_are_still_served(router, app, send):
    callers = [send("/shards/1/") for _ in range(WAITING + EXTRA)]

    wait_for(lambda: len(answered(callers)) >= EXTRA)
    assert stays(lambda: len(answered(callers)), EXTRA, seconds=0.3)
    for refusal in (it.getresponse() for it in answered(callers)):
        assert (refusal.status, json.load(refusal)["code"]) == (503, "shard-unavailable")
    router.call("/shards/0/").ok()

    hang_up(callers)
    waiting = wait_for(lambda: not answered([it := send("/shards/1/")], seconds=0.3) and it)
    app.call("POST", "shards/1/confirm")
    assert waiting.getresponse().status == 200


def test_only_so_many_requests_are_under_way_and_a_stuck_one_makes_room(start, connect):
    run = start(Router().manifest("PerShard", replicas=2, count=2), serving("stream_server.py"))
    run.settled(workers=2)
    near, far = by_hops(run, 0).values()
    # With two hops they count in both agents. None of them waits for its caller.
    events = connect(far, "GET", "/shards/0/events?gate=gate").getresponse()
    patient = [connect(far, "GET", "/shards/0/never?note=waits") for _ in range(UNDER_WAY - 1)]
    run.wait_for_notes("waits", UNDER_WAY - 1)

    def wait_to_be_served():
        for via in (far, near):
            wait_for(lambda via=via: via.call("/shards/0/").status == 200)

    wait_to_be_served()
    silent = connect(far, "POST", "/shards/0/?note=silent", {"Content-Length": str(1 << 20)})
    run.wait_for_notes("silent")
    wait_to_be_served()
    with pytest.raises(ConnectionError):
        silent.getresponse()
    run.wait_for_notes("silent-broken")

    deaf = connect(near, "GET", f"/shards/0/bytes?count={64 << 20}").getresponse()
    assert deaf.status == 200
    wait_to_be_served()
    with pytest.raises((ConnectionError, IncompleteRead)):
        deaf.read()

    patient.append(connect(far, "GET", "/shards/0/never?note=waits"))
    run.wait_for_notes("waits", UNDER_WAY)
    for via in (near, far):
        assert via.call("/shards/0/").refusal == (429, "too-many-requests")
    assert answered(patient) == []
    run.touch("gate-0")
    assert events.readline() == b"data: 0\n"
    hang_up(patient)
    wait_to_be_served()


def test_connections_that_never_ask_make_room_for_one_that_does(router, app):
    with ExitStack() as stack:
        address = ("127.0.0.1", router.port)
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(CONNECTIONS)]

        def is_served():
            with suppress(ConnectionError):
                return router.call("/shards/0/").ok()

        wait_for(is_served)
        assert len(readable(idle)) == 1


def test_unread_answers_from_all_shards_take_only_so_much_memory(router, app, send):
    app.wait_for_grant(1)
    app.call("POST", "shards/1/confirm")
    path = f"/all/bytes?count={ANSWER_BYTES // 2}"
    unread = [send(path).getresponse() for _ in range(BUFFERED_BYTES // ANSWER_BYTES)]
    assert unread[0].status == 200

    assert b"too many unread answers" in router.call(path).body[:1000]

    unread[0].read()
    unread[1].read()
    wait_for(lambda: b"too many unread answers" not in router.call(path).body[:1000])
