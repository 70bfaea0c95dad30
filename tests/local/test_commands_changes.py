"""The commands that change something, against `local` and the real agent."""

import signal

import pytest
from commands import facts
from local.harness import manifest, per_shard

# A shard stops only while there is no file `hold`.
HOLDING = """
trap 'while [ -e hold ]; do sleep 0.05; done
  note stop; echo kept >"$EC_CHECKPOINT_FILE"; exit' TERM
note start "checkpoint=$(cat "$EC_CHECKPOINT_FILE")"
idle
"""


@pytest.fixture
def run(start):
    """Two workers, with a shard each."""
    run = start(per_shard(count=2, replicas=2), HOLDING)
    run.settled(workers=2)
    run.wait_for_notes("start", 2)
    return run


def holders(ec):
    return [it.get("worker") for it in ec.json("shards demo")]


def test_move_waits_with_progress_until_the_shard_runs_on_its_target(run, ec):
    source, target = holders(ec)
    run.touch("hold")

    with ec.background(f"move demo 0 {target}") as move:
        move.wait_for("shard 0 is stopping")
        assert ec.refusal(f"move demo 0 {source}") == "refused: shard 0 is moving already"
        (run.directory / "hold").unlink()
        assert move.last_line().endswith(f"default/demo runs shard 0 on {target}")

    assert holders(ec)[0] == target
    # The other shard makes way for it.
    started = {(it.shard, it.worker, it.checkpoint) for it in run.wait_for_notes("start", 4)[2:]}
    assert started == {("0", target, "kept"), ("1", source, "kept")}
    assert ec.refusal("move demo 2 demo-0").endswith("no shard 2: they are numbered 0 to 1")
    for line in ("move demo 0 nobody", "promote demo nobody", "drain demo nobody"):
        assert ec.refusal(line) == "refused: there is no worker nobody"


def test_promote_takes_the_next_in_line_or_a_named_worker_and_stops_no_shard(run, ec):
    first = run.state()["coordinator"]

    next_in_line = ec("promote demo")
    second = run.state()["coordinator"]
    by_name = ec(f"promote demo {first['worker']}")
    third = run.state()["coordinator"]

    for output, it in ((next_in_line, second), (by_name, third)):
        assert f"has {it['worker']} as its coordinator, in term {it['term']}" in output
    assert first["worker"] == third["worker"] != second["worker"]
    assert first["term"] < second["term"] < third["term"]
    assert run.notes("stop") == []


def test_drain_waits_until_the_worker_holds_nothing_and_its_pod_is_replaced(run, ec):
    run.touch("hold")

    with ec.background("drain demo demo-1") as drain:
        drain.wait_for("demo-1 still holds 1 shard")
        (run.directory / "hold").unlink()
        assert "has drained demo-1" in drain.last_line()

    assert "demo-1-1" not in [it.get("pod") for it in ec.json("shards demo")]
    state = run.state(lambda it: {it["pod"] for it in it["workers"]} == {"demo-0-1", "demo-1-2"})
    assert state["failures"]["total"] == 0


def test_suspend_stops_everything_and_resume_goes_on_from_the_checkpoints(run, ec):
    run.touch("hold")
    timed_out = ec.refusal("suspend demo --timeout-seconds 1")
    assert timed_out == "timed out: 2 workers have yet to stop; the request still stands"
    with ec.background("suspend demo") as suspend:
        suspend.wait_for("yet to stop")
        suspend.process.send_signal(signal.SIGINT)
        assert suspend.last_line(code=1).endswith("interrupted; the request still stands")
    (run.directory / "hold").unlink()

    assert ec("suspend demo").endswith("default/demo suspended\n")
    assert len(run.notes("stop")) == 2
    assert holders(ec) == [None, None]
    assert facts(ec("status demo"))["Stopped"].startswith("Suspended for")
    assert ec.refusal("promote demo") == "refused: nobody is next in line"

    assert "resumed. Running" in ec("resume demo")
    assert None not in holders(ec)
    assert [it.checkpoint for it in run.wait_for_notes("start", 4)[2:]] == ["kept", "kept"]


def test_status_says_that_a_cluster_is_on_its_way_down(run, ec):
    run.edit(minWorkers=1, replicas=1, stability={"windowSeconds": 60})

    with ec.background("status demo --watch") as status:
        status.wait_for("Workers: +2, going down to 1")


def test_restart_starts_every_rank_afresh(start, ec):
    run = start(manifest(replicas=2, process={"mode": "PerRank"}), "note start; idle")
    run.wait_for_notes("start", 2)

    assert "restarted. Running" in ec("restart demo --wait")

    again = run.wait_for_notes("start", 4)[2:]
    assert sorted((it.epoch, it.rank) for it in again) == [("2", "0"), ("2", "1")]
    assert ec.refusal("move demo 0 demo-0") == "refused: the cluster has no shards"
