"""Calls the agents' router, with a client that follows nothing and sends nothing twice."""

import json
import socket
import sys
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path

from harness.processes import free_port
from local.harness import manifest
from waiting import PATIENCE

KEY_HEADER = "X-Tenant"


def serving(server, options=""):
    return f"""
agent=$(cut -d' ' -f4 /proc/$PPID/stat)
note start "url=$EC_AGENT_URL port=$PORT router=$EC_ROUTER_URL agent=$agent"
exec '{sys.executable}' {options} '{Path(__file__).with_name(server)}'
"""


SERVE = serving("echo_server.py", "-S")


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    def ok(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    def received(self, name):
        """The values of a header, as the echo server got them."""
        return [value for it, value in self.ok()["headers"] if it == name]

    @property
    def refusal(self):
        """The status and code of one of the router's own problem documents."""
        assert self.headers["Content-Type"] == "application/problem+json", self.body[:500]
        assert self.headers["Elastic-Cluster-Problem"] == json.loads(self.body)["code"]
        return self.status, self.headers["Elastic-Cluster-Problem"]


class Router:
    def __init__(self, port=None):
        self.port = port or free_port()

    def manifest(self, mode, replicas=1, routing=None, **shards):
        process = {"mode": mode, "ready": "Port", "stopGraceSeconds": 2 * PATIENCE}
        shards["routing"] = {"port": self.port} | (routing or {})
        return manifest(replicas=replicas, process=process, shards=shards)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def call(self, path, method="GET", body=None, headers=None):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
