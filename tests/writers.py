"""Steady writes to examples/sqlite, and a record of those that it acknowledged."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException
from itertools import count

import yaml
from harness.processes import ROOT
from local.harness import call
from waiting import PAUSE, wait_for

WRITERS = 3


def example():
    """The manifest, and its container."""
    cluster = yaml.safe_load((ROOT / "examples/sqlite/cluster.yaml").read_text())
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    container["workingDir"] = str(ROOT)
    return cluster, container


class Writers:
    """Each write has a key of its own and is sent once, so that no later one can hide its loss."""

    def __init__(self, url):
        self.url, self.acknowledged = url, []
        self._numbers, self._done, self._writing = count(), threading.Event(), []

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(WRITERS) as pool:
            self._writing = [pool.submit(self._write) for _ in range(WRITERS)]
            try:
                yield
            finally:
                self._done.set()
        for it in self._writing:
            it.result()

    def wait_for_more(self):
        """Enough that every shard is likely to have taken one."""
        wanted = len(self.acknowledged) + 15
        wait_for(lambda: len(self.acknowledged) >= wanted or any(it.done() for it in self._writing))

    def lost(self):
        answers = {key: call("GET", f"{self.url}/keys/{key}") for key in self.acknowledged}
        return {key: it for key, it in answers.items() if it != (200, value_of(key))}

    def _write(self):
        while not self._done.wait(PAUSE):
            key = f"key-{next(self._numbers)}"
            try:
                status, answer = call("PUT", f"{self.url}/keys/{key}", value_of(key))
            except (OSError, HTTPException):
                # The agent that took the connection was killed.
                continue
            assert status in (204, 502, 503), answer
            if status == 204:
                self.acknowledged.append(key)


def value_of(key):
    return key.encode() * 100
