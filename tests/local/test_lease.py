"""Work ends with its lease, whatever keeps that from being renewed."""

import os
import signal
import time

import pytest
from local.application import Application
from local.harness import EXCLUSIVE, is_alive, manifest, per_shard
from waiting import wait_for

LEASE = 4

# It ignores SIGTERM. While `local` is frozen nobody reads the output, so `yes` fills the pipe.
WORK = """
trap '' TERM
(await flood; rm flood; yes) &
note start "url=$EC_AGENT_URL"
while :; do date +%s.%N >>"work-$$"; sleep 0.05; done
"""


@pytest.mark.parametrize("mode", ["PerShard", "PerWorker"])
def test_a_frozen_operator_has_work_killed_within_the_lease_even_if_the_log_is_full(start, mode):
    tolerance = {"heartbeatTimeoutSeconds": LEASE}
    run = start(manifest(process={"mode": mode}, shards={"count": 1}, tolerance=tolerance), WORK)
    app = Application(run.wait_for_notes("start")[0])
    if mode == "PerWorker":
        wait_for(lambda: app.call("POST", "shards/0/confirm")[0] == 200)
    work = run.directory / f"work-{app.pid}"
    wait_for(work.exists)

    run.process.send_signal(signal.SIGSTOP)
    frozen = time.time()
    run.touch("flood")

    wait_for(lambda: not is_alive(app.pid))
    assert float(work.read_text().split()[-1]) < frozen + LEASE

    run.process.send_signal(signal.SIGCONT)
    assert run.wait_for_notes("start", 2)[1].worker == app.worker


def test_the_work_of_a_frozen_agent_is_dead_before_its_shard_starts_elsewhere(start):
    run = start(per_shard(replicas=2, tolerance={"heartbeatTimeoutSeconds": LEASE}), EXCLUSIVE)
    (first,) = run.wait_for_notes("start")

    os.kill(int(first.agent), signal.SIGSTOP)

    assert run.wait_for_notes("start", 2)[1].worker != first.worker
    assert run.events() == ["start", "start"]
    assert run.state()["failures"]["last"]["reason"] == "HeartbeatLost"
