"""The first step of a move, in which the target warms up while the source works on."""

from local.application import SCRIPT, Application
from local.harness import manifest
from waiting import stays, wait_for

STALE = (409, "stale-token")


def preparing(app):
    return app.call("GET", "assignment?prepare=true")[1]["prepare"]


def begin_move(start, **balance):
    """Returns once the target has been asked to prepare for one of the source's two shards."""
    run = start(manifest(shards={"count": 2, "balance": balance}), SCRIPT)
    source = Application(run.wait_for_notes("start")[0])
    for shard in (0, 1):
        source.wait_for_grant(shard)
        source.call("POST", f"shards/{shard}/confirm")
    run.settled(workers=1)
    run.edit(replicas=2)
    target = Application(run.wait_for_notes("start", 2)[1])
    (entry,) = wait_for(lambda: preparing(target))
    return run, source, target, entry["shard"], entry["move"]


def test_the_source_keeps_its_shard_until_the_target_has_prepared(start):
    run, source, target, shard, move = begin_move(start)
    assert target.refusal("POST", f"shards/{shard}/prepared?move={move - 1}") == STALE
    assert target.refusal("POST", f"shards/{1 - shard}/prepared") == STALE
    assert target.refusal("POST", f"shards/{shard}/confirm") == STALE
    assert stays(source.grants, {shard: {"revoked": False}}, seconds=1)
    assert run.state()["shards"]["active"] == 2

    assert target.call("POST", f"shards/{shard}/prepared?move={move}") == (204, b"")

    wait_for(lambda: source.grants()[shard]["revoked"])
    (entry,) = preparing(target)
    assert (entry["shard"], entry["move"], entry["prepared"]) == (shard, move, True)
    source.call("POST", f"shards/{shard}/release", b"offset 7")
    wait_for(lambda: not preparing(target))
    assert shard in target.grants()
    assert target.call("GET", f"shards/{shard}/checkpoint") == (200, b"offset 7")


def test_a_move_that_is_no_longer_wanted_is_cancelled_and_the_source_never_notices(start):
    run, source, target, shard, move = begin_move(start)
    token = source.grants()[shard]["token"]

    run.edit(replicas=1)

    wait_for(lambda: not preparing(target))
    assert target.refusal("POST", f"shards/{shard}/prepared?move={move}") == STALE
    assert stays(source.grants, {shard: {"token": token, "revoked": False}}, seconds=0.5)


def test_a_target_that_misses_the_deadline_is_asked_anew_after_the_cooldown(start):
    run, source, target, shard, move = begin_move(start, moveTimeoutSeconds=3, cooldownSeconds=1)
    before = {it: {"token": source.grants()[it]["token"], "revoked": False} for it in (0, 1)}

    (again,) = wait_for(lambda: [it for it in preparing(target) if it["move"] != move])

    assert not again["prepared"]
    assert target.refusal("POST", f"shards/{shard}/prepared?move={move}") == STALE
    assert stays(source.grants, before, seconds=0.5)
    assert run.state()["failures"]["total"] == 0
