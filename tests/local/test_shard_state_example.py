"""examples/sqlite, as its comments have people run it."""

import os
import signal

from commands import Shell
from local.router import Router
from waiting import wait_for
from writers import Writers, example


def test_every_acknowledged_write_outlasts_a_rollout_a_drain_and_a_kill(start):
    router, (cluster, container) = Router(), example()
    cluster["spec"]["shards"]["routing"]["port"] = router.port
    cluster["spec"]["rollout"] = {"minReadySeconds": 0}
    run = start(cluster)
    ec, writers = Shell(run.directory, ("--local",)), Writers(f"http://127.0.0.1:{router.port}")

    def wait_to_be_without(*pods):
        run.state(lambda state: not {it["pod"] for it in state["workers"]} & set(pods))
        workers = run.settled(workers=3)["workers"]
        writers.wait_for_more()
        return workers

    def a_holder():
        return wait_for(lambda: [it for it in run.state()["workers"] if it.get("shards")])[0]

    run.settled(workers=3)
    with writers.running():
        old = [it["pod"] for it in wait_to_be_without()]
        container["env"][1]["value"] = "2"
        run.edit(template=cluster["spec"]["template"])
        wait_to_be_without(*old)

        drained = a_holder()
        ec(f"drain store {drained['name']}")
        wait_to_be_without(drained["pod"])

        killed = a_holder()["pod"]
        os.kill(run.agent_of(killed), signal.SIGKILL)
        wait_to_be_without(killed)

    assert writers.lost() == {}
    assert run.state()["failures"]["total"] == 1
    assert "Traceback" not in run.output()
