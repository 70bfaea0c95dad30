"""How many heartbeats a leader can answer on one core and on two, with many clusters."""

import json
import os
import socket
import ssl
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.scale.bench import Bench
from benchmarks.scale.fleet import Fleet, crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import staged
from benchmarks.scale.usage import Meter

WORKERS, SHARDS = 10, 32
# So many heartbeats go in one write, which leaves nearly all the work to the leader.
BATCH = 40
LENGTH = struct.Struct(">I")


class Caller:
    """A worker that does nothing but send heartbeats on its stream."""

    def __init__(self, fleet: Fleet, tls: ssl.SSLContext, cluster: str, pod: str) -> None:
        plain = socket.create_connection(("127.0.0.1", fleet.stage.operator.port), timeout=60)
        self.socket = tls.wrap_socket(plain, server_hostname="localhost")
        path = f"/v1/namespaces/{fleet.stage.namespace.name}/clusters/{cluster}/stream"
        token = (fleet.node.tokens / pod).read_text()
        head = [f"GET {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}"]
        head += ["Connection: upgrade", "Upgrade: elastic-cluster/1", "", ""]
        self.socket.sendall("\r\n".join(head).encode())
        assert self.socket.recv(4_096).startswith(b"HTTP/1.1 101")
        self.heartbeat: dict[str, Any] = {"runId": "flood", "immediate": True}

    def receive(self) -> Any:
        """Each reply is one TLS record."""
        return json.loads(self.socket.recv(16_384)[LENGTH.size :])

    def follow(self) -> bool:
        """Takes up its grants, and returns whether it was at work on them already."""
        self.socket.sendall(frame("heartbeat", self.heartbeat))
        answer, before = self.receive()["body"], self.heartbeat
        grants = answer["assignment"]["grants"]
        holding = [{key: it[key] for key in it.keys() & {"shard", "token"}} for it in grants]
        self.heartbeat = before | {"revision": answer["revision"], "holding": holding}
        return bool(grants) and self.heartbeat == before


def frame(path: str, body: object) -> bytes:
    call = json.dumps({"id": 1, "method": "POST", "path": path, "body": body}).encode()
    return LENGTH.pack(len(call)) + call


def register(callers: list[Caller]) -> bool:
    for caller in callers:
        caller.socket.sendall(frame("register", {"runId": "flood"}))
    return {it.receive()["status"] for it in callers} == {200}


def flood(callers: list[Caller], seconds: float) -> float:
    """Heartbeats a second. Each caller has a batch under way at all times."""
    batches = [(it.socket, frame("heartbeat", it.heartbeat) * BATCH) for it in callers]
    began, answered, going_on = time.monotonic(), 0, True
    for stream, batch in batches:
        stream.sendall(batch)
    while going_on:
        going_on = time.monotonic() < began + seconds
        for stream, batch in batches:
            replies = b"".join([stream.recv(16_384) for _ in range(BATCH)])
            assert replies.count(b'"status":200') == BATCH, replies[-500:]
            answered += BATCH
            if going_on:
                stream.sendall(batch)
    return answered / (time.monotonic() - began)


def pin(pid: int, cores: list[int]) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def run(bench: Bench) -> Iterator[Row]:
    """The load generator shares the leader's cores in both runs."""
    names = [f"small{it}" for it in range(bench.pick(100, 3))]
    cores = sorted(os.sched_getaffinity(0))
    with staged(bench, "cores", replicas=1) as stage, crewed(stage) as fleet:
        fleet.create(names, WORKERS, SHARDS, lease=60)
        tls = ssl.create_default_context(cadata=stage.operator.ca())
        callers = [Caller(fleet, tls, name, pod) for name in names for pod in fleet.node.pods(name)]
        pids, rates = {"leader": stage.pids()["leader"], "load generator": os.getpid()}, []
        try:
            fleet.wait("the registrations", lambda: register(callers))
            fleet.wait("the shards to run", lambda: {it.follow() for it in callers} == {True})
            for count, words in ((1, "one core"), (2, "two cores")):
                for pid in pids.values():
                    pin(pid, cores[:count])
                meter = Meter(pids)
                rates.append(flood(callers, bench.pick(10, 0)))
                work = f"A flood of heartbeats to {len(names)} clusters, on {words}"
                peer = ("one core", rates[0]) if count > 1 else None
                yield Row(f"{work}: answered", rates[-1], "a second", peer)
                for name, percent in meter.percent_of_a_core().items():
                    yield Row(f"{work}: CPU of the {name}", percent, "% of a core")
        finally:
            pin(os.getpid(), cores)
            for caller in callers:
                caller.socket.close()
