"""Streams and large uploads, while shards move, processes die and agents leave."""

import hashlib
import json
import os
import signal
import socket
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue

import grpc
import pytest
from google.protobuf.wrappers_pb2 import StringValue
from local.application import Application
from local.clients import CODING, by_hops
from local.router import KEY_HEADER, Router, serving
from waiting import PATIENCE, stays, wait_for
from websockets import ConnectionClosedError

# How curl tells that a body broke off, and grpcurl of UNAVAILABLE.
PARTIAL, UNAVAILABLE = 18, 64 + 14


class Pair:
    """Two workers with two shards each. They do nothing when told to stop, so the router must."""

    def __init__(self, start, protocol):
        routing = {"keyHeader": KEY_HEADER, "protocol": protocol}
        cluster = Router().manifest("PerWorker", 2, routing, count=4, key="Modulo")
        server = {"HTTP": "stream_server.py", "H2C": "grpc_server.py"}[protocol]
        self.protocol, self.run = protocol, start(cluster, serving(server))
        apps = [Application(it) for it in self.run.wait_for_notes("start", 2)]
        for app in apps:
            wait_for(lambda app=app: len(shards_of(app)) == 2)
            for shard in shards_of(app):
                app.call("POST", f"shards/{shard}/confirm")
        coordinator = self.run.settled(workers=2)["coordinator"]["worker"]
        self.leaving, self.staying = sorted(apps, key=lambda it: it.worker == coordinator)
        self.run.touch("gate-0")

    def scale_down(self):
        self.run.edit(minWorkers=1, replicas=1)

    def wait_for_revocation(self, shard):
        wait_for(lambda: self.leaving.grants()[shard]["revoked"])

    def hand_over(self, shard):
        self.leaving.call("POST", f"shards/{shard}/release")
        self.staying.wait_for_grant(shard)
        self.staying.call("POST", f"shards/{shard}/confirm")

    @contextmanager
    def streams(self, shard, hops=(1, 2)):
        """Opens one of each kind. On exit it waits for each to be ended in its own way."""
        routers = by_hops(self.run, shard)
        with ExitStack() as stack:
            for kind in KINDS[self.protocol]:
                for count in hops:
                    stack.enter_context(kind(self.run, routers[count], shard))
            yield

    def hold(self, shard):
        """An ordinary request, which is answered once the file `go` exists."""
        via = by_hops(self.run, shard)[1]
        if self.protocol == "HTTP":
            return via.curl(f"/shards/{shard}/hold?note=held", "--fail")
        return via.grpcurl("Await", shard, "-H", "note: held", "-d", '"go"')


def shards_of(app):
    return sorted(app.grants().keys() - {None})


@contextmanager
def events(run, via, shard):
    with via.curl(f"/shards/{shard}/events?gate=gate") as curl:
        assert curl.stdout.readline() == b"data: 0\n"
        yield
        assert (curl.stdout.read(), curl.wait()) == (b"\n", 0)


@contextmanager
def unknown_length(run, via, shard):
    with via.curl(f"/shards/{shard}/lines?gate=gate") as curl:
        assert curl.stdout.readline() == b"data: 0\n"
        yield
        assert curl.wait() == PARTIAL


@contextmanager
def websocket(run, via, shard):
    with via.websocket(f"/shards/{shard}/socket") as connection:
        connection.send("hello")
        assert connection.recv(PATIENCE) == "hello"
        yield
        with pytest.raises(ConnectionClosedError) as closed:
            connection.recv(PATIENCE)
        assert closed.value.rcvd.code == 1012


@contextmanager
def other_upgrade(run, via, shard):
    head = f"GET /shards/{shard}/raw HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: raw"
    with (
        socket.create_connection(("127.0.0.1", via.port), PATIENCE) as connection,
        connection.makefile("rb") as received,
    ):
        connection.sendall(f"{head}\r\n\r\nhello\n".encode())
        assert received.readline().startswith(b"HTTP/1.1 101")
        assert b"hello\n" in received
        yield
        assert received.read() == b""


@contextmanager
def server_stream(run, via, shard):
    with via.grpcurl("Count", shard, "-d", '"gate"') as grpcurl:
        assert grpcurl.stdout.readline() == b'"0"\n'
        yield
        assert grpcurl.wait() == UNAVAILABLE
        # A broken connection has that code as well.
        assert b"call again" in grpcurl.stderr.read()


@contextmanager
def chat(via, shard, *metadata):
    """A bidirectional call that goes on sending. grpcurl would not exit while it does."""
    outgoing = SimpleQueue()
    with via.channel() as channel:
        metadata = [(KEY_HEADER.lower(), str(shard)), *metadata]
        call = channel.stream_stream("/Echo/Chat", *CODING)
        answers = call(iter(outgoing.get, None), PATIENCE, metadata)
        try:
            yield outgoing, answers
            assert answers.code() == grpc.StatusCode.UNAVAILABLE
        finally:
            outgoing.put(None)


@contextmanager
def bidirectional_stream(run, via, shard):
    with chat(via, shard) as (outgoing, answers):
        outgoing.put(StringValue(value="hello"))
        assert next(answers).value == "hello"
        yield
        assert "call again" in answers.details()


@contextmanager
def unanswered_stream(run, via, shard):
    note = f"quiet-{via.port}-{shard}"
    with chat(via, shard, ("note", note)):
        run.wait_for_notes(note)
        yield


KINDS = {
    "HTTP": [events, unknown_length, websocket, other_upgrade],
    "H2C": [server_stream, bidirectional_stream, unanswered_stream],
}


@pytest.mark.parametrize("protocol", KINDS)
def test_a_move_waits_for_a_request_but_ends_each_stream_in_its_own_way(start, protocol):
    pair = Pair(start, protocol)
    streamed, held = shards_of(pair.leaving)

    with pair.hold(held) as request:
        pair.run.wait_for_notes("held")
        with pair.streams(streamed):
            pair.scale_down()

        # Both began to move together. Had streams counted as requests, both would have run out.
        grants = pair.leaving.grants()
        assert (grants[streamed]["revoked"], grants[held]["revoked"]) == (True, False)
        pair.run.touch("go")
        assert request.wait() == 0

    pair.wait_for_revocation(held)


@pytest.mark.parametrize("protocol", KINDS)
def test_each_stream_ends_in_its_own_way_when_its_process_is_killed(start, protocol):
    pair = Pair(start, protocol)

    with pair.streams(shards_of(pair.leaving)[0]):
        os.kill(pair.leaving.pid, signal.SIGKILL)


@pytest.mark.parametrize("protocol", KINDS)
def test_an_agent_that_leaves_ends_the_streams_that_it_only_passes_on(start, protocol):
    pair = Pair(start, protocol)
    staying, moving = shards_of(pair.staying)[0], shards_of(pair.leaving)

    with pair.streams(staying, hops=[2]):
        pair.scale_down()
        for shard in moving:
            pair.wait_for_revocation(shard)
            pair.hand_over(shard)

    assert not pair.staying.grants()[staying]["revoked"]


def test_a_large_upload_waits_out_a_move_and_arrives_once_and_whole(start):
    pair, content = Pair(start, "HTTP"), os.urandom(20 << 20)
    (path := pair.run.directory / "large").write_bytes(content)
    shard, _ = shards_of(pair.leaving)
    routers = by_hops(pair.run, shard)
    pair.scale_down()
    pair.wait_for_revocation(shard)

    with ExitStack() as stack:
        # Without an Expect, curl sends at once.
        options = ["--verbose", "-H", "Expect:", "--upload-file", path]
        uploads = [
            stack.enter_context(via.curl(f"/shards/{shard}/upload?note=sent", *options, *framing))
            for via in routers.values()
            for framing in ([], ["-H", "Transfer-Encoding: chunked"], ["--http2-prior-knowledge"])
        ]
        for curl in uploads:
            assert any(line.startswith(b"> PUT") for line in curl.stderr)
        assert stays(lambda: {curl.poll() for curl in uploads}, {None}, seconds=0.3)
        pair.hand_over(shard)

        for curl in uploads:
            echo = json.loads(curl.communicate()[0])
            assert echo["sha256"] == hashlib.sha256(content).hexdigest()
    assert [it.worker for it in pair.run.notes("sent")] == [pair.staying.worker] * len(uploads)
    path.unlink()
