"""Jobs under torchft: in pods, or as forks, which have no imports to wait for."""

import functools
import json
import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from e2e.support.context import CONTEXT
from e2e.support.manifests import variables
from waiting import wait_for

from benchmarks.training.jobs import ENVIRONMENT, POD_IP, Job, Pods, Work
from benchmarks.training.steps import Step

LOOPBACK = "127.0.0.1"
# Or it would spend time on several lines at each step.
QUIET = {"RUST_LOG": "warn"}


class Timing(NamedTuple):
    """In seconds. The defaults are torchft's as shipped."""

    heartbeat_timeout: float = 5
    heartbeat_interval: float = 0.1
    quorum_tick: float = 0.1
    # As in its example. After a kill, a survivor now and then waits this long for the other.
    gloo_timeout: float = 5

    def of_replica(self, model: str) -> list[str]:
        # The others wait in an all-reduce while a newcomer is sent a large model.
        gloo_timeout = self.gloo_timeout if model == "tiny" else Timing().gloo_timeout
        return [str(self.heartbeat_interval), str(gloo_timeout)]


@functools.cache
def _fork_server() -> subprocess.Popen[str]:
    """It ends with its input, and so with this process."""
    command = [os.environ["EC_TORCHFT_PYTHON"], "-m", "benchmarks.training.fork_server"]
    environment = os.environ | ENVIRONMENT | QUIET | {"GLOO_SOCKET_IFNAME": "lo"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


class Fork:
    def __init__(self, directory: Path, *arguments: object) -> None:
        server = _fork_server()
        assert server.stdin
        assert server.stdout
        order = [str(it) for it in (directory / "output", *arguments)]
        print(json.dumps(order), file=server.stdin, flush=True)
        self._handle = os.pidfd_open(int(server.stdout.readline()))

    def signal(self, number: int) -> float:
        sent = time.time()
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)
        return sent

    def has_exited(self, wait: float = 0) -> bool:
        return bool(select.select([self._handle], [], [], wait)[0])

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.has_exited(wait=10)
        os.close(self._handle)


class Lighthouse(Fork):
    def __init__(self, directory: Path, timing: Timing, address: str | None = None) -> None:
        """By default it is beside the API server, where pods can reach it."""
        if address is None:
            endpoints = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
            address = CONTEXT.call("GET", endpoints).ok()["endpoints"][0]["addresses"][0]
        port = directory / "lighthouse-port"
        port.write_text("")
        settings = timing.heartbeat_timeout, timing.quorum_tick
        super().__init__(directory, "lighthouse", port, address, *settings)
        self.url = f"http://{address}:{wait_for(port.read_text)}"


class TorchftForks(Job):
    def __init__(self, work: Work, timing: Timing) -> None:
        super().__init__(work)
        self._timing, self._lighthouse = timing, Lighthouse(self.directory, timing, LOOPBACK)
        self._replicas: dict[str, Fork] = {}

    def admit(self, count: int) -> float:
        admitted = time.time()
        settings = LOOPBACK, self._lighthouse.url, *self._timing.of_replica(self.work.model)
        for _ in range(count):
            name = f"replica-{len(self._replicas)}"
            self._replicas[name] = Fork(self.directory, "replica", *self.arguments, name, *settings)
        return admitted

    def kill(self, rank: Step) -> float:
        return self._replicas[rank.pod].signal(signal.SIGKILL)

    def evict(self, rank: Step) -> float:
        return self._replicas[rank.pod].signal(signal.SIGTERM)

    def has_exited(self) -> bool:
        return all(it.has_exited() for it in self._replicas.values())

    def output(self) -> str:
        return (self.directory / "output").read_text()[-6000:]

    def close(self) -> None:
        for process in [*self._replicas.values(), self._lighthouse]:
            process.close()
        super().close()


class TorchftPods(Pods):
    def __init__(self, work: Work, timing: Timing) -> None:
        super().__init__(work)
        self._timing, self._lighthouse = timing, Lighthouse(self.directory, timing)

    def create(self, pods: int) -> None:
        program = ["-m", "benchmarks.training.train_torchft", *self.arguments]
        settings = ["$(POD_IP)", self._lighthouse.url, *self._timing.of_replica(self.work.model)]
        for _ in range(pods):
            arguments = [*program, f"job-{self._made}", *settings]
            self.create_pod(self.pod_spec(arguments, [POD_IP, *variables(**QUIET)], "TORCHFT"))

    def close(self) -> None:
        self._lighthouse.close()
        super().close()
