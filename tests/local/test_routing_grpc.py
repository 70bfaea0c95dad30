"""gRPC through the router, from grpcurl and grpcio to a server of grpcio's."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import grpc
import pytest
from google.protobuf.wrappers_pb2 import StringValue
from local.clients import CODING, Clients, by_hops, via
from local.harness import Run, is_alive
from local.router import KEY_HEADER, Router, serving
from waiting import PATIENCE, wait_for

__all__ = ["via"]

SERVE = serving("grpc_server.py")
SHARD_0 = ((KEY_HEADER.lower(), "0"),)


def manifest(router):
    routing = {"keyHeader": KEY_HEADER, "protocol": "H2C"}
    return router.manifest("PerShard", 2, routing, count=2, key="Modulo")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with closing(Run(tmp_path_factory.mktemp("run"), manifest(Router()), SERVE)) as run:
        run.settled(workers=2)
        yield run


def next_message(grpcurl):
    """Skips what else grpcurl prints."""
    return next(json.loads(line) for line in grpcurl.stdout if line.startswith(b'"'))


def assert_ends_with_trailers(grpcurl, code=0):
    output, errors = grpcurl.communicate()
    assert grpcurl.returncode == code, errors
    trailers = output.decode().partition("Response trailers received:\n")[2].splitlines()
    assert {"shard: 0", "raw-bin: AP8="} <= set(trailers), output


def test_a_unary_call_gets_its_answer_and_trailers(via):
    with via.grpcurl("Say", 0, "-v", "-d", '"größe"') as grpcurl:
        assert next_message(grpcurl) == "größe"
        assert_ends_with_trailers(grpcurl)


def test_a_servers_refusal_keeps_its_code_and_trailers(via):
    with via.grpcurl("Say", 0, "-v", "-d", '"refuse"') as grpcurl:
        # That is how grpcurl tells of FAILED_PRECONDITION.
        assert_ends_with_trailers(grpcurl, code=64 + 9)


def test_a_servers_stream_arrives_message_by_message(run, via):
    gate = f"gate-{via.port}"
    with via.grpcurl("Count", 0, "-v", "-d", f'"{gate}"') as grpcurl:
        for number in range(3):
            run.touch(f"{gate}-{number}")
            assert next_message(grpcurl) == str(number)
        run.touch(f"{gate}-end")
        assert_ends_with_trailers(grpcurl)


def test_each_message_of_a_bidirectional_stream_is_answered_before_the_next_is_sent(via):
    with via.grpcurl("Chat", 0, "-v", "-d", "@") as grpcurl:
        for text in ("one", "two", "three"):
            grpcurl.stdin.write(f'"{text}"\n'.encode())
            assert next_message(grpcurl) == text
        assert_ends_with_trailers(grpcurl)


def test_a_message_that_is_larger_than_any_buffer_passes_both_ways(via):
    message = StringValue(value="0123456789" * 300_000)

    with via.channel() as channel:
        say = channel.unary_unary("/Echo/Say", *CODING)
        assert say(message, PATIENCE, SHARD_0) == message


def test_a_call_does_not_queue_behind_the_open_streams_of_its_channel(run):
    via, message = by_hops(run, 0)[2], StringValue(value="never")

    with via.channel() as channel:
        hold = channel.unary_unary("/Echo/Await", *CODING)
        held = [hold.future(message, metadata=[*SHARD_0, ("note", "open")]) for _ in range(256)]
        run.wait_for_notes("open", len(held))

        assert channel.unary_unary("/Echo/Say", *CODING)(message, PATIENCE, SHARD_0) == message


def test_a_call_without_a_key_fails_with_a_code_that_is_not_tried_again(via):
    with via.channel() as channel, pytest.raises(grpc.RpcError) as refused:
        channel.unary_unary("/Echo/Say")(b"", PATIENCE)

    assert refused.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_no_call_fails_or_arrives_twice_through_a_rollout(start):
    router, done = Clients(), threading.Event()
    run = start(cluster := manifest(router), SERVE)
    old = {it["pod"] for it in run.settled(workers=2)["workers"]}

    def call(key):
        metadata = [(KEY_HEADER.lower(), str(key % 2)), ("note", f"called-{key}")]
        with router.channel() as channel:
            for calls in count(1):
                channel.unary_unary("/Echo/Say")(b"", PATIENCE, metadata)
                if done.wait(0.02):
                    return calls

    with ThreadPoolExecutor(4) as pool:
        calling = [pool.submit(call, key) for key in range(4)]
        try:
            template = cluster["spec"]["template"]
            template["spec"]["containers"][0]["env"] = [{"name": "VERSION", "value": "2"}]
            run.edit(template=template)
            run.state(lambda state: not old & {it["pod"] for it in state["workers"]})
            agents = [it.agent for it in run.notes("start")[:2]]
            wait_for(lambda: not any(map(is_alive, agents)))
        finally:
            done.set()

    for key, calls in enumerate(calling):
        assert calls.result() == len(run.notes(f"called-{key}"))
