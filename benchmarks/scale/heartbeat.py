"""Server CPU for one heartbeat, beside etcd's leases, Kubernetes Leases and a bare axum route."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.processes import free_port

from benchmarks.scale import keepalives
from benchmarks.scale.bench import Bench, say
from benchmarks.scale.connections import C, Endpoint, Http1, Http2
from benchmarks.scale.fleet import crewed
from benchmarks.scale.report import Row
from benchmarks.scale.stage import Stage, staged
from benchmarks.scale.usage import Meter

Client = Callable[[C], AsyncIterator[None]]
Serve = Callable[[Path, Path, int], AbstractContextManager[int]]


@dataclass(frozen=True)
class Load:
    clients: int
    # A measurement lasts this long, and as long again until it has a call for each client.
    seconds: float
    # From one call of a client to its next.
    period: float = 0


@dataclass(frozen=True)
class Cost:
    clients: int
    calls_a_second: float
    microseconds: float

    def beside(self, name: str, peer: "Cost") -> Row:
        against = (f"{name} ({peer.pace()})", peer.microseconds)
        work = f"Server CPU for one heartbeat ({self.pace()})"
        return Row(work, self.microseconds, "µs", against)

    def pace(self) -> str:
        return f"{self.clients:,} clients, {self.calls_a_second:,.0f} a second"


class Server:
    """Its processes, and what they use with no client at all."""

    def __init__(self, pids: dict[str, int], load: Load) -> None:
        self.pids, self.load = pids, load
        # A server that has just started, or just lost its clients, is not idle yet.
        time.sleep(load.seconds / 10)
        meter = Meter(pids)
        time.sleep(load.seconds / 5)
        self.idle = sum(meter.percent_of_a_core().values())

    def cost(self, meter: Meter, calls: int) -> Cost:
        cores = (sum(meter.percent_of_a_core().values()) - self.idle) / 100
        rate = calls / (time.monotonic() - meter.began)
        return Cost(self.load.clients, rate, 1e6 * cores / rate)


def operator_cost(stage: Stage, load: Load) -> Cost:
    leader = Server({"leader": stage.pids()["leader"]}, load)
    with crewed(stage) as fleet:
        fleet.form(["steady"], workers=load.clients, shards=3 * load.clients)
        # Status is still being written for a moment.
        time.sleep(load.seconds / 10)
        fleet.swarm.reset()
        meter, heartbeats = Meter(leader.pids), 0
        while heartbeats < load.clients:
            time.sleep(load.seconds)
            figures = fleet.swarm.figures(["steady"])
            assert not any((figures.failed_calls, figures.leases_lost, figures.dismissals)), figures
            heartbeats += figures.heartbeats
        return leader.cost(meter, heartbeats)


async def drive(server: Server, endpoint: Endpoint, protocol: type[C], client: Client[C]) -> Cost:
    load, calls = server.load, 0

    async def keep_pace(beats: AsyncIterator[None]) -> None:
        nonlocal calls
        while not measuring.done():
            due = time.monotonic() + load.period
            await anext(beats)
            calls += 1
            await asyncio.sleep(due - time.monotonic())

    async def measure() -> Cost:
        await asyncio.sleep(load.seconds / 10)
        meter, before = Meter(server.pids), calls
        while calls - before < load.clients:
            await asyncio.sleep(load.seconds)
        return server.cost(meter, calls - before)

    async with AsyncExitStack() as stack:
        clients = []
        for _ in range(load.clients):
            clients.append(client(await stack.enter_async_context(endpoint.connect(protocol))))
            await anext(clients[-1])
        measuring = asyncio.create_task(measure())
        # All begin together, as workers do that one change has woken.
        await asyncio.gather(*map(keep_pace, clients))
        return await measuring


def run(bench: Bench) -> Iterator[Row]:
    load = Load(clients=bench.pick(1_000, 10), seconds=bench.pick(30, 0.5))
    with staged(bench, "heartbeat", replicas=bench.pick(2, 1)) as stage:
        ours = operator_cost(stage, load)
        stage.operator.stop()
        load = replace(load, period=ours.clients / ours.calls_a_second)
        tls, ca = stage.plane.tls, (stage.plane.tls / "ca.crt").read_text()

        say("Renewing Leases")
        # With one for each worker, the API server and etcd would need more than two cores.
        api_server = Server(stage.pids(), replace(load, clients=min(load.clients, 250)))
        endpoint = Endpoint(stage.plane.server.port, ca)
        renewing = partial(keepalives.renewing, stage.namespace)
        cost = asyncio.run(drive(api_server, endpoint, Http2, renewing))
        yield ours.beside("Lease renewal, API server and etcd", cost)

    def peer_cost(serve: Serve, protocol: type[C], client: Client[C]) -> Cost:
        port = free_port()
        with serve(bench.directory("peer"), tls, port) as pid:
            server = Server({"peer": pid}, load)
            return asyncio.run(drive(server, Endpoint(port, ca), protocol, client))

    cost = peer_cost(keepalives.etcd, Http1, keepalives.over_gateway)
    yield ours.beside("etcd keep-alive over HTTP", cost)
    cost = peer_cost(keepalives.etcd, Http2, keepalives.over_grpc)
    yield ours.beside("etcd keep-alive on a gRPC stream", cost)
    yield ours.beside("bare axum route", peer_cost(keepalives.bare_axum, Http2, keepalives.echoed))
