"""What the agent does when the operator stops answering, which here is a frozen `local`."""

import signal
import time

import pytest
from local.application import Application
from local.harness import is_alive, manifest, wait_for

LEASE = 4

# It ignores SIGTERM. Nobody reads its output during the freeze, so `yes` fills the agent's pipe.
WORK = """
trap '' TERM
(await flood; rm flood; yes) &
note start "url=$EC_AGENT_URL"
while :; do date +%s.%N >>"work-$$"; sleep 0.05; done
"""


@pytest.mark.parametrize("mode", ["PerShard", "PerWorker"])
def test_work_is_killed_before_the_lease_ends_even_if_the_log_is_blocked(start, mode):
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
