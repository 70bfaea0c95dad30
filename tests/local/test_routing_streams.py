"""Large and slow bodies, server-sent events and WebSocket, while no shard moves."""

import hashlib
import json
import os
import re
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from local.clients import by_hops, via
from local.harness import Run
from local.router import KEY_HEADER, Router, serving
from waiting import PATIENCE
from websockets import ConnectionClosedError

__all__ = ["via"]

MIB = 1 << 20
LARGE = 64 * MIB
HTTP_1, HTTP_2 = "--http1.1", "--http2-prior-knowledge"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cluster = Router().manifest("PerShard", 2, {"keyHeader": KEY_HEADER}, count=2, key="Modulo")
    with closing(Run(tmp_path_factory.mktemp("run"), cluster, serving("stream_server.py"))) as run:
        run.settled(workers=2)
        yield run


@pytest.fixture
def name(tmp_path):
    """For notes and files, which the tests of one run must not share."""
    return tmp_path.name


@pytest.fixture(scope="module")
def large(run):
    """A file in the process's directory, and its digest."""
    path, content = run.directory / "large", os.urandom(LARGE)
    path.write_bytes(content)
    yield path, hashlib.sha256(content).hexdigest()
    path.unlink()


@pytest.fixture
def growth(run):
    """By how much the peak of either agent's memory has risen since the test began."""
    agents = [Path("/proc", it.agent) for it in run.notes("start")]

    def peaks():
        found = (re.search(r"VmHWM:\s+(\d+) kB", (it / "status").read_text()) for it in agents)
        return [int(it[1]) << 10 for it in found]

    for agent in agents:
        assert b"\0agent\0" in (agent / "cmdline").read_bytes()
        # This resets the peak.
        (agent / "clear_refs").write_text("5")
    before = peaks()
    return lambda: max(now - then for now, then in zip(peaks(), before, strict=True))


@pytest.mark.parametrize(
    "options",
    [[HTTP_1], [HTTP_1, "-H", "Transfer-Encoding: chunked"], [HTTP_2]],
    ids=["with a length", "chunked", "h2c"],
)
def test_a_large_upload_arrives_whole_in_flat_memory(via, large, growth, options):
    path, digest = large

    echo = via.echo("/shards/0/upload", *options, "--upload-file", path)

    assert (echo["bytes"], echo["sha256"]) == (LARGE, digest)
    assert growth() < LARGE / 4


@pytest.mark.parametrize("version", [HTTP_1, HTTP_2])
def test_a_large_download_waits_for_its_reader_and_arrives_whole_in_flat_memory(
    run, via, large, growth, name, version
):
    path, digest = large

    with via.curl(f"/shards/0/file?name={path.name}&note={name}", version) as curl:
        run.wait_for_notes(name)
        content = curl.stdout.read()

    assert (len(content), hashlib.sha256(content).hexdigest()) == (LARGE, digest)
    assert growth() < LARGE / 4


def test_a_slow_upload_reaches_the_process_before_it_ends_but_is_refused_for_all_shards(run):
    routers = by_hops(run, 0)
    framings = [[], ["-H", "Content-Length: 4", "-H", "Transfer-Encoding:"]]
    with ExitStack() as stack:
        # Side by side, since each waits until the router has given up on reading it whole.
        uploads = [
            stack.enter_context(via.curl("/shards/0/upload?note=slow", "-T", "-", *framing))
            for via in routers.values()
            for framing in framings
        ]
        for curl in uploads:
            curl.stdin.write(b"sl")

        refused = routers[1].call("/all/?note=slow", "POST", b"sl", {"Content-Length": "4"})
        assert refused.refusal == (408, "too-slow")
        run.wait_for_notes("slow", len(uploads))

        for curl in uploads:
            echo = json.loads(curl.communicate(b"ow")[0])
            assert echo["sha256"] == hashlib.sha256(b"slow").hexdigest()
    assert len(run.notes("slow")) == len(uploads)


@pytest.mark.parametrize("version", [HTTP_1, HTTP_2])
def test_an_upload_that_breaks_off_does_not_pass_for_whole(run, via, name, version):
    with via.curl(f"/shards/0/upload?note={name}", version, "-T", "-") as curl:
        curl.stdin.write(bytes(2 * MIB))
        run.wait_for_notes(name)

    run.wait_for_notes(f"{name}-broken")


@pytest.mark.parametrize("version", [HTTP_1, HTTP_2])
@pytest.mark.parametrize("path", ["events", "lines"])
def test_events_and_other_pieces_arrive_one_by_one(run, via, name, path, version):
    with via.curl(f"/{path}?gate={name}", version, "-H", f"{KEY_HEADER}: 0") as curl:
        for number in range(3):
            run.touch(f"{name}-{number}")
            assert curl.stdout.readline() + curl.stdout.readline() == b"data: %d\n\n" % number
        run.touch(f"{name}-end")

        assert (curl.stdout.read(), curl.wait()) == (b"", 0)


def test_a_websocket_carries_messages_both_ways_and_the_processs_own_close(via):
    with via.websocket("/socket", additional_headers={KEY_HEADER: "0"}) as socket:
        assert socket.subprotocol == "echo"
        for message in ("größe", b"", os.urandom(300), os.urandom(2 * MIB)):
            socket.send(message)
            assert socket.recv(PATIENCE) == message
        assert socket.ping().wait(PATIENCE)

        socket.send("bye")
        with pytest.raises(ConnectionClosedError) as closed:
            socket.recv(PATIENCE)

    assert (closed.value.rcvd.code, closed.value.rcvd.reason) == (4000, "as asked")


def test_an_upgrade_that_the_process_declines_gets_its_answer(via):
    answer = via.call("/shards/0/", headers={"Connection": "Upgrade", "Upgrade": "websocket"})

    assert answer.received("upgrade") == ["websocket"]
