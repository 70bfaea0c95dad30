"""What a real agent costs while it only keeps its lease, over TLS."""

import time
from collections.abc import Iterator
from pathlib import Path

from api.support.cluster import Cluster
from harness.processes import BINARY
from waiting import wait_for

from benchmarks.scale.bench import Bench
from benchmarks.scale.daemons import running
from benchmarks.scale.report import Row
from benchmarks.scale.stage import Stage, staged
from benchmarks.scale.usage import Meter, memory


def pod_environment(stage: Stage, cluster: Cluster) -> dict[str, object]:
    """Starts the cluster's only pod, and gives the agent what the kubelet would."""
    token, ca = stage.directory / "token", stage.directory / "operator-ca.crt"
    token.write_text(cluster.pod(0).start("127.0.0.1").token())
    ca.write_text(stage.operator.ca())
    return {
        "EC_OPERATOR_URL": stage.operator.url,
        "EC_CLUSTER": cluster.name,
        "EC_TOKEN_FILE": token,
        "EC_CA_FILE": ca,
        "EC_WORK_DIR": stage.directory,
    }


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for it in lists for child in it.read_text().split()]


def run(bench: Bench) -> Iterator[Row]:
    seconds = bench.pick(60, 2)
    with staged(bench, "agent", replicas=bench.pick(2, 1)) as stage:
        cluster = Cluster(stage.operator, stage.namespace, maxWorkers=1).create()
        command = (BINARY, "agent", "--", "sleep", 3_600)
        with running(stage.directory, *command, **pod_environment(stage, cluster)) as agent:
            settled = cluster.wait_until_settled(1)
            (guard,) = wait_for(lambda: children(agent.process.pid))
            pids = {"agent": agent.process.pid, "guard": guard}
            meter = Meter(pids)
            time.sleep(seconds)
            cpu = sum(meter.percent_of_a_core().values())
            anonymous = {name: memory(pid).anonymous for name, pid in pids.items()}
            # An agent that had lost its place would be idle for the wrong reason.
            assert cluster.status()["epoch"] == settled["epoch"], cluster.status()

    work = "An idle agent and its guard"
    yield Row(f"{work}: anonymous memory", sum(anonymous.values()), "MiB")
    for name, share in anonymous.items():
        yield Row(f"Of that, the {name}", share, "MiB")
    yield Row(f"{work}: CPU over {seconds} s", cpu, "% of a core")
