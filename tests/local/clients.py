"""Calls a router as users do: with curl, grpcurl, grpcio and websockets."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from google.protobuf.wrappers_pb2 import StringValue
from harness.processes import environment
from local.router import KEY_HEADER, Router
from waiting import PATIENCE, wait_for
from websockets.sync.client import connect

# For the methods of echo.proto.
CODING = StringValue.SerializeToString, StringValue.FromString


@contextmanager
def running(tool, *arguments):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    command, pipe = [tool, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment()
    ) as client:
        try:
            yield client
        finally:
            client.kill()


class Clients(Router):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def curl(self, path, *options):
        usual = ["--disable", "--silent", "--show-error", "--no-buffer", "--max-time", PATIENCE]
        return running("curl", *usual, *options, f"http://{self.address}{path}")

    def echo(self, path, *options):
        """What the process says that it got from curl."""
        with self.curl(path, "--fail-with-body", *options) as curl:
            output, errors = curl.communicate()
            assert curl.returncode == 0, (output, errors)
            return json.loads(output)

    def grpcurl(self, method, key, *options):
        usual = ["-plaintext", "-max-time", PATIENCE, "-H", f"{KEY_HEADER}: {key}"]
        schema = ["-import-path", Path(__file__).parent, "-proto", "echo.proto"]
        return running("grpcurl", *usual, *schema, *options, self.address, f"Echo/{method}")

    def channel(self):
        """With a connection of its own, and no retries."""
        options = {"enable_http_proxy": 0, "enable_retries": 0, "use_local_subchannel_pool": 1}
        return grpc.insecure_channel(self.address, [(f"grpc.{n}", v) for n, v in options.items()])

    def websocket(self, path, **options):
        usual = {"subprotocols": ["echo"], "proxy": None, "max_size": None}
        return connect(f"ws://{self.address}{path}", open_timeout=PATIENCE, **usual, **options)


def by_hops(run, shard):
    """Under 1 the router of the shard's holder, and under 2 that of the other worker.

    Under `local` agents share the routing port, so each is called on its port for peers.
    """

    def routers():
        routes = run.get("routes?after=0")[1]["changes"]
        ports = {number: it.get("peerPort") for it in routes for number in it["shards"]}
        others = set(ports.values()) - {ports.get(shard), None}
        return ports.get(shard) and others and {1: Clients(ports[shard]), 2: Clients(*others)}

    return wait_for(routers)


@pytest.fixture(params=[1, 2], ids=["one hop", "two hops"])
def via(run, request):
    """A router that is so far from shard 0."""
    return by_hops(run, 0)[request.param]
