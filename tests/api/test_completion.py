"""Named items that end, through a takeover and a restart, as a direct client reports them."""

from api.support.people import administrator
from harness.manifests import selecting
from waiting import wait_for

CAPABILITIES = ["CheckpointFiles", "Names", "Completion"]
FAILURE = {"number": 1, "reason": "ProcessExited", "message": "no such table"}
ROOMY = {"heartbeatTimeoutSeconds": 30}


def items(*names):
    shards = {"names": names, "completion": "OnSuccess", "maxAttempts": 1, "maxPerWorker": 8}
    return {"selector": selecting(), "tolerance": ROOMY, "shards": shards}


def granted(worker):
    """Its shards' grants, by name."""
    return {it["name"]: it for it in worker.assignment.get("grants", []) if "name" in it}


def end(worker, name, **outcome):
    """Reports the end until the grant has left the answer."""
    grant = wait_for(lambda: granted(worker).get(name))
    worker.extra = {"ended": [{"shard": grant["shard"], "token": grant["token"]} | outcome]}
    wait_for(lambda: name not in granted(worker))
    worker.extra = {}


def test_what_has_ended_outlasts_the_leader_and_restart_retries_only_the_failed(
    install, create_for, namespace, tmp_path
):
    operator = install()
    leader, standby = operator.start(), operator.start()
    cluster = create_for(operator, **items("bad", "good", "slow"))
    worker = cluster.join(0, capabilities=CAPABILITIES)
    end(worker, "bad", failure=FAILURE)
    end(worker, "good")
    revision = worker.answer["revision"]

    leader.kill()
    wait_for(standby.leads)
    wait_for(lambda: worker.answer["revision"] > revision)

    assert list(granted(worker)) == ["slow"]
    cluster.wait_for(shards={"count": 3, "active": 1, "succeeded": 1, "failed": 1})
    for state, count in {"succeeded": 1, "failed": 1, "paused": 0}.items():
        assert cluster.metric("shards", state=state) == count

    end(worker, "slow")
    failed = cluster.wait_for(phase="Failed", Failed={"status": "True", "reason": "ShardsFailed"})
    assert "bad" in failed["Failed"]["message"]
    assert "good" not in failed["Failed"]["message"]

    administrator(namespace, tmp_path)("restart demo")

    assert list(wait_for(lambda: granted(worker))) == ["bad"]
    end(worker, "bad")
    cluster.wait_for(Complete={"status": "True"}, shards={"succeeded": 3, "failed": 0})


def test_a_worker_that_knows_neither_names_nor_ends_is_reported(install, create_for):
    operator = install()
    operator.start()
    cluster = create_for(operator, **items("acme"))

    cluster.join(0, capabilities=["CheckpointFiles"])

    cluster.wait_for(Degraded={"status": "True", "reason": "AgentOutdated"})
