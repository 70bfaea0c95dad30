"""The swarm, as child processes. swarm/main.rs says what each command does."""

import json
import subprocess
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.processes import environment

# In an upgrade a worker has three connections, and a process may have only 20,000 files.
WORKERS_A_PROCESS = 5_000


@dataclass(frozen=True)
class Census:
    workers: int
    active: int
    shards: int
    epochs: list[int]
    leave_seconds: float | None


@dataclass(frozen=True)
class Figures:
    """Times are in seconds, and absent if nothing was there to time."""

    heartbeats: int
    leases_lost: int
    dismissals: int
    failed_calls: dict[str, int]
    least_lease_left: float | None
    median_latency: float | None
    p99_latency: float | None
    worst_latency: float | None
    extensions: int = 0

    @classmethod
    def of(cls, parts: list[dict[str, Any]]) -> "Figures":
        """Each time is the worst of the parts'."""

        def known(name: str) -> list[Any]:
            return [it[name] for it in parts if it.get(name) is not None]

        counts = ("heartbeats", "leases_lost", "dismissals", "extensions")
        latencies = ("median_latency", "p99_latency", "worst_latency")
        merged: dict[str, Any] = {it: sum(known(it)) for it in counts}
        merged |= {it: max(known(it), default=None) for it in latencies}
        return cls(
            failed_calls=dict(sum(map(Counter, known("failed_calls")), Counter())),
            least_lease_left=min(known("least_lease_left"), default=None),
            **merged,
        )


class Process:
    def __init__(self, command: list[Path | str]) -> None:
        pipe = subprocess.PIPE
        self.child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=environment(), text=True
        )
        self.clusters: set[str] = set()
        self.workers = 0
        self._turn = threading.Lock()

    def ask(self, command: str, **fields: object) -> Any:
        assert self.child.stdin
        assert self.child.stdout
        with self._turn:
            print(json.dumps({"do": command} | fields), file=self.child.stdin, flush=True)
            answer = self.child.stdout.readline()
        assert answer, f"the swarm exited with {self.child.wait()}"
        return json.loads(answer)


class Swarm:
    def __init__(self, program: Path, url: str, ca: Path) -> None:
        self._command: list[Path | str] = [program, url, ca]
        self._processes = [Process(self._command)]

    def close(self) -> None:
        for process in self._processes:
            process.child.kill()
            process.child.wait()

    def pids(self) -> dict[str, int]:
        names = ("swarm", *(f"swarm {it + 2}" for it in range(len(self._processes))))
        return {name: it.child.pid for name, it in zip(names, self._processes, strict=False)}

    def start(self, cluster: str, pod: str, token: Path, after_seconds: float = 0) -> None:
        """A cluster's workers share a process."""
        process = next((it for it in self._processes if cluster in it.clusters), None)
        if not process and self._processes[-1].workers >= WORKERS_A_PROCESS:
            self._processes.append(Process(self._command))
        process = process or self._processes[-1]
        process.clusters.add(cluster)
        process.workers += 1
        process.ask(
            "start", cluster=cluster, pod=pod, token_file=str(token), after_seconds=after_seconds
        )

    def leave(self, pod: str, timed: bool = False) -> None:
        self._ask_all("leave", pod=pod, timed=timed)

    def die(self, pod: str) -> None:
        self._ask_all("die", pod=pod)

    def break_connections(self) -> None:
        self._ask_all("reset")

    def reap(self) -> dict[str, int]:
        return {pod: code for exits in self._ask_all("reap") for pod, code in exits.items()}

    def census(self, clusters: Sequence[str]) -> list[Census]:
        answers = zip(*self._ask_all("census", clusters=clusters), strict=True)
        return [Census(**max(each, key=lambda it: it["workers"])) for each in answers]

    def figures(self, clusters: Sequence[str]) -> Figures:
        """Counting begins again for these clusters."""
        return Figures.of(self._ask_all("figures", clusters=clusters))

    def reset(self) -> None:
        self.figures([cluster for it in self._processes for cluster in it.clusters])

    def _ask_all(self, command: str, **fields: object) -> list[Any]:
        return [it.ask(command, **fields) for it in self._processes]
