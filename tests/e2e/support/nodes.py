"""Faults that take access to the machines, and so a cluster made by scripts/cluster."""

import json
import os
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from e2e.support.context import CONTEXT
from e2e.support.namespace import Pod
from harness.processes import ROOT, CommandError


class Nodes:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def kill(self, pod: Pod) -> float:
        """Sends SIGKILL to the container's first process, and returns when that was."""
        first = self._first_process(pod)
        killed = time.time()
        self._run(pod.node, "kill", "-KILL", first)
        return killed

    @contextmanager
    def frozen(self, pod: Pod) -> Iterator[None]:
        """Stops every process of the container. To the kubelet it is still running."""
        self._signal_container(pod, "STOP")
        try:
            yield
        finally:
            # The container may have been killed in the meantime.
            with suppress(CommandError):
                self._signal_container(pod, "CONT")

    def pod_cut_off(self, pod: Pod) -> AbstractContextManager[None]:
        """Drops the pod's packets on its node's bridge, so that nothing tells it of the loss."""
        return self._dropping(
            pod.node, "bridge", f"ip saddr {pod.address}", f"ip daddr {pod.address}"
        )

    def node_cut_off(self, node: str) -> AbstractContextManager[None]:
        """The node's pods can still reach each other."""
        return self._dropping(node, "inet", "iifname eth0", "oifname eth0")

    @contextmanager
    def api_server_frozen(self) -> Iterator[None]:
        pid = int((self._directory / "pid/kube-apiserver").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def keep_pod_logs(self) -> None:
        """Links them into log/kept, since the kubelet deletes a pod's logs with the pod."""
        kept = self._directory / "log/kept"
        kept.mkdir(exist_ok=True)
        for log in self._directory.glob("log/node*/pods/*/*/*.log"):
            with suppress(FileExistsError, FileNotFoundError):
                os.link(log, kept / "_".join(log.parts[-3:]))

    def writes_by(self, user: str) -> list[dict]:
        """From the API server's audit log, whose last line may be unfinished."""
        lines = (self._directory / "log/audit.log").read_text().split("\n")[:-1]
        events = (json.loads(line) for line in lines if user in line)
        return [event for event in events if event["user"]["username"] == user]

    @contextmanager
    def _dropping(self, node: str, family: str, entering: str, leaving: str) -> Iterator[None]:
        # A name of its own, since several pods of a node can be cut off at once.
        table = f"table {family} fault_{secrets.token_hex(4)}"
        rules = f"""{table} {{
            chain entering {{ type filter hook prerouting priority -300; {entering} drop; }}
            chain leaving {{ type filter hook postrouting priority 300; {leaving} drop; }}
        }}"""
        self._run(node, "nft", rules)
        try:
            yield
        finally:
            self._run(node, "nft", f"delete {table}")

    def _first_process(self, pod: Pod) -> str:
        for task, pid, state in map(str.split, self._tasks(pod, "list").splitlines()):
            if (task, state) == (_container_id(pod), "RUNNING"):
                return pid
        raise CommandError(f"the container of {pod.name} is not running")

    def _signal_container(self, pod: Pod, name: str) -> None:
        self._tasks(pod, "kill", "--all", "--signal", f"SIG{name}", _container_id(pod))

    def _tasks(self, pod: Pod, *arguments: str) -> str:
        return self._run(pod.node, "ctr", "--namespace", "k8s.io", "tasks", *arguments)

    def _run(self, node: str, *command: str) -> str:
        number = node.removeprefix("node")
        return CONTEXT.run(ROOT / "scripts/cluster", "node", number, *command).stdout


def _container_id(pod: Pod) -> str:
    return pod.container.get("containerID", "none").removeprefix("containerd://")
