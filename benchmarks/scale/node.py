"""Does a kubelet's part for every pod of a namespace, with a worker of the swarm as its process."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from api.support.kubelet import Pod
from api.support.namespace import Namespace

from benchmarks.scale.driver import Swarm

METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
FIRST_ADDRESS = IPv4Address("10.1.0.1")
CALLERS = 4


class Node:
    def __init__(self, namespace: Namespace, swarm: Swarm, tokens: Path) -> None:
        self.namespace, self.swarm, self.tokens = namespace, swarm, tokens
        # While this is a list, a pod that runs waits in it for its worker.
        self.held: list[str] | None = None
        self._clusters: dict[str, str] = {}
        self._running: set[str] = set()
        self._terminating: set[str] = set()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._errors: list[BaseException] = []
        # Two threads are taken up by the loops.
        self._threads = ThreadPoolExecutor(2 + CALLERS)
        self._submit(self._watch)
        self._submit(self._reap)

    def close(self) -> None:
        """The watch ends with the API server."""
        self._closed.set()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def pods(self, cluster: str) -> list[str]:
        """Those that run and have not been told to stop."""
        with self._lock:
            staying = self._running - self._terminating
        return sorted(it for it in staying if self._clusters[it] == cluster)

    def release(self, seconds: float, start: float = 0) -> None:
        """Starts the workers that were held back, evenly over so long and cluster by cluster.

        None starts before the monotonic time `start`.
        """
        with self._lock:
            held, self.held = self.held or [], None
        for turn, pod in enumerate(sorted(held, key=self._clusters.__getitem__)):
            after = max(seconds * turn / len(held), start - time.monotonic())
            self.swarm.start(self._clusters[pod], pod, self.tokens / pod, after)

    def _submit(self, job: Callable[..., None], *arguments: object) -> None:
        def note_error(done: Future[None]) -> None:
            if not done.cancelled() and (error := done.exception()):
                self._errors.append(error)

        self._threads.submit(job, *arguments).add_done_callback(note_error)

    def _watch(self) -> None:
        plane = self.namespace.control_plane
        path = f"/api/v1/namespaces/{self.namespace.name}/pods?watch=true"
        # The API server ends a watch that falls behind. A new one begins with every pod there is.
        while not self._closed.is_set():
            changes = plane.server.open("GET", path, plane.admin_token, None, METADATA_ONLY, None)
            for change in map(json.loads, changes):
                if change["type"] != "ERROR":
                    self._see(change["object"]["metadata"])

    def _see(self, metadata: dict[str, Any]) -> None:
        pod = metadata["name"]
        if pod not in self._clusters:
            labels = metadata["labels"]
            self._clusters[pod] = labels.get("elasticcluster.dev/cluster") or labels["app"]
            self._submit(self._start, pod, str(FIRST_ADDRESS + len(self._clusters)))
        if "deletionTimestamp" in metadata and pod not in self._terminating:
            with self._lock:
                self._terminating.add(pod)
                self.swarm.leave(pod)

    def _start(self, pod: str, address: str) -> None:
        (self.tokens / pod).write_text(self.namespace.token(pod=pod))
        Pod(self.namespace, pod).run(address)
        with self._lock:
            self._running.add(pod)
            if self.held is not None:
                self.held.append(pod)
                return
            self.swarm.start(self._clusters[pod], pod, self.tokens / pod)
            if pod in self._terminating:
                self.swarm.leave(pod)

    def _reap(self) -> None:
        while not self._closed.wait(0.2):
            for pod, exit_code in self.swarm.reap().items():
                self._submit(self._finish, pod, exit_code)

    def _finish(self, name: str, exit_code: int) -> None:
        with self._lock:
            self._running.remove(name)
        pod = Pod(self.namespace, name)
        pod.end(exit_code, "Error" if exit_code else "Completed")
        # A deletion that came before the end waits for this. A later one is immediate.
        if pod.is_going():
            reply = self.namespace.call("DELETE", pod.path, {"gracePeriodSeconds": 0})
            assert reply.status in (200, 404), reply
