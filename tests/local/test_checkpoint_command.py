"""The command `checkpoint`, and what `shards` tells of each shard's past, against `local`."""

import base64
import os

import pytest
from commands import table
from local.harness import per_shard
from local.shard_state import Service
from waiting import wait_for

SAVES_AT_ITS_STOP = """note start "from=$(cat "$EC_CHECKPOINT_FILE")"
[ "$(cat "$EC_CHECKPOINT_FILE")" != poison ] || exit 7
trap 'printf late >"$EC_CHECKPOINT_FILE"; exit' TERM
note ready; idle
"""


def starts(run, count):
    return [(it.shard, vars(it)["from"]) for it in run.wait_for_notes("start", count)]


def test_set_and_reset_restart_that_shard_alone_and_overrule_its_last_save(start, ec):
    run = start(per_shard(3), SAVES_AT_ITS_STOP)
    run.wait_for_notes("ready", 3)
    assert ec.refusal("checkpoint get demo 1") == "shard 1 has no checkpoint"

    assert "will start from the new checkpoint" in ec("checkpoint set demo 1", b"offset-7")

    run.wait_for_notes("ready", 4)
    assert ec("checkpoint get demo 1") == "offset-7"

    ec("checkpoint reset demo 1")

    assert starts(run, 5)[3:] == [("1", "offset-7"), ("1", "")]
    assert ec.json("checkpoint get demo 1") == {"shard": 1, "checkpoint": None, "time": None}
    told = [it["message"] for it in ec.json("events demo") if it["reason"] == "CheckpointReplaced"]
    assert [it.split(" was ")[1] for it in told] == ["set to one of 8 bytes", "reset"]
    assert run.state()["failures"]["total"] == 0


def test_a_checkpoint_that_has_ended_the_run_is_mended_while_nothing_runs(start, ec):
    cluster = per_shard(tolerance={"fatalExitCodes": [7], "onExceeded": "Fail"})
    run = start(cluster, SAVES_AT_ITS_STOP)
    run.wait_for_notes("ready")
    ec.start("checkpoint set demo 0", stdin=ec.input(b"poison")).communicate()
    assert run.exit_code() == 1
    assert ec("checkpoint get demo 0") == "poison"

    ec("checkpoint set demo 0", b"sound")

    again = start(cluster, SAVES_AT_ITS_STOP)
    again.wait_for_notes("ready", 2)
    assert vars(again.notes("start")[-1])["from"] == "sound"


def test_every_shard_can_be_given_the_largest_one_while_nothing_runs(start, ec):
    run = start(per_shard(20), "idle")
    run.settled(1)
    run.stop()

    for shard in range(20):
        ec(f"checkpoint set demo {shard}", b"x" * 4096)

    assert ec("checkpoint get demo 19") == "x" * 4096


@pytest.mark.parametrize("earlier", [b"small", b"over the limit" * 1000])
def test_it_takes_the_place_of_the_checkpoint_that_came_with_the_state(start, earlier):
    service, new = Service(start, names=["acme"], standbys=1), os.urandom(4096)
    service.first.write(kept=b"1")
    service.first.checkpoint_file.write_bytes(earlier)
    assert service.first.commit()

    service.ec("checkpoint set demo acme", new)

    second = service.next_holder()
    assert (second.checkpoint, second.found) == (new, {"kept": b"1"})
    stored = service.ec.json("checkpoint get demo acme")["checkpoint"]
    assert base64.b64decode(stored) == new

    # After a crash the two still agree, until there is a version with a checkpoint of its own.
    second.write(kept=b"2")
    assert second.call("PUT", "checkpoint", b"ahead of the files")[0] < 300
    second.crash()
    third = service.next_holder()
    assert (third.checkpoint, third.found) == (new, {"kept": b"1"})
    third.commit(b"its own")
    assert service.move(third).checkpoint == b"its own"


@pytest.mark.parametrize(
    ("line", "given", "cause"),
    [
        ("set demo 0", b"", "standard input is empty"),
        ("set demo 0", b"x" * 4097, "standard input is over the limit of 4096 bytes"),
        ("set demo 1", b"x", "refused: there is no shard 1"),
        ("get demo acme", b"", "there is no shard acme"),
        ("reset other 0", b"", ".elastic-cluster has no state of other"),
    ],
    ids=["empty", "large", "unknown shard", "unknown name", "unknown cluster"],
)
def test_a_mistake_is_named_and_stops_nothing(start, ec, line, given, cause):
    start(per_shard(), "idle").settled(1)
    before = ec.json("shards demo")

    assert ec.refusal(f"checkpoint {line}", given).startswith(cause)

    assert ec.json("shards demo") == before


def test_shards_shows_restarts_the_last_failure_the_last_move_and_the_last_save(start):
    service = Service(start)
    assert list(table(service.ec("shards demo"), "SHARD")[0])[-1] == "TOKEN"

    service.first.call("PUT", "checkpoint", b"saved")
    service.first.crash()
    second = service.next_holder()
    wait_for(lambda: service.ec.json("shards demo")[0].get("restarts"))
    service.move(second)

    (row,) = table(service.ec("shards demo"), "SHARD")
    assert (row["RESTARTS"], row["CHECKPOINT"], row["SAVED"][-5:]) == ("1", "5B", "s ago")
    assert row["LAST MOVE"].endswith(f"s ago, from {second.worker}-1")
    assert row["LAST FAILURE"].endswith(f"s ago, {second.worker}: a process exited with code 137")
