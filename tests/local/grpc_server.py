"""The gRPC process behind the router in tests. It serves echo.proto."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.wrappers_pb2 import StringValue

WORKER = os.environ["EC_WORKER"]


def begin(context):
    """Writes the caller's note, if any. The trailers say whom the call has reached."""
    metadata = dict(context.invocation_metadata())
    shard = metadata["elastic-cluster-shard"]
    context.set_trailing_metadata([("shard", shard), ("worker", WORKER), ("raw-bin", b"\0\xff")])
    if "note" in metadata:
        with Path("journal").open("a") as journal:
            journal.write(f"{metadata['note']} shard={shard} worker={WORKER}\n")


def say(request, context):
    begin(context)
    if request.value == "refuse":
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "as asked")
    return request


def await_file(request, context):
    begin(context)
    while context.is_active() and not Path(request.value).exists():
        time.sleep(0.2)
    return request


def count(request, context):
    begin(context)
    for number in itertools.count():
        while not Path(f"{request.value}-{number}").exists():
            if Path(f"{request.value}-end").exists() or not context.is_active():
                return
            time.sleep(0.01)
        yield StringValue(value=str(number))


def chat(requests, context):
    begin(context)
    yield from requests


if __name__ == "__main__":
    coding = StringValue.FromString, StringValue.SerializeToString
    methods = {
        "Say": grpc.unary_unary_rpc_method_handler(say, *coding),
        "Await": grpc.unary_unary_rpc_method_handler(await_file, *coding),
        "Count": grpc.unary_stream_rpc_method_handler(count, *coding),
        "Chat": grpc.stream_stream_rpc_method_handler(chat, *coding),
    }
    handlers = [grpc.method_handlers_generic_handler("Echo", methods)]
    server = grpc.server(ThreadPoolExecutor(max_workers=512), handlers)
    server.add_insecure_port(f"127.0.0.1:{os.environ['PORT']}")
    server.start()
    server.wait_for_termination()
