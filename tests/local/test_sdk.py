"""The Python package against the real agent."""

import base64
import json
import os
import signal
import sys
from textwrap import dedent

import pytest
from local.harness import ROOT, manifest
from waiting import matches, wait_to_match

PRELUDE = f"""
import os, sys, time
sys.path.insert(0, {str(ROOT / "sdk/python/src")!r})
import elastic_cluster as ec

def note(event, **fields):
    fields["worker"] = os.environ["EC_WORKER"]
    with open("journal", "a") as journal:
        journal.write(" ".join([event, *(f"{{k}}={{v}}" for k, v in fields.items())]) + "\\n")
"""

# Each holder of a shard adds one to its checkpoint.
COUNTER = """
def start(shard):
    note("start", shard=shard.id, count=int(shard.checkpoint or 0), token=shard.token)

def stop(shard):
    note("stop", shard=shard.id)
    return b"%d" % (int(shard.checkpoint or 0) + 1)

def prepare(move):
    note("prepare", shard=move.shard)
    if os.path.exists("slow"):
        move.cancelled.wait()

ec.Worker(
    start=start, stop=stop, prepare=prepare, cancel=lambda move: note("cancel", shard=move.shard)
).run()
note("end")
"""


def program(code, **spec):
    return manifest([sys.executable, "-c", PRELUDE + dedent(code)], **spec)


def story(run, shard):
    notes = [it for it in run.notes() if getattr(it, "shard", None) == shard]
    return [(it.event, it.worker) for it in notes]


def test_a_shard_is_prepared_then_stopped_then_started_from_its_checkpoint(start):
    run = start(program(COUNTER, shards={"count": 2}))
    run.settled(workers=1)
    run.edit(replicas=2)

    *_, moved = run.wait_for_notes("start", 3)
    expected = [("start", "demo-0"), ("prepare", "demo-1"), ("stop", "demo-0"), ("start", "demo-1")]
    assert story(run, moved.shard) == expected
    assert moved.count == "1"
    run.settled(workers=2)
    assert "Traceback" not in run.output()


def test_a_prepare_that_takes_too_long_is_cancelled_and_the_shard_stays(start):
    run = start(program(COUNTER, shards={"count": 2, "balance": {"moveTimeoutSeconds": 2}}))
    run.settled(workers=1)
    run.touch("slow")
    run.edit(replicas=2)

    shard = run.wait_for_notes("cancel")[0].shard
    assert story(run, shard)[:3] == [
        ("start", "demo-0"),
        ("prepare", "demo-1"),
        ("cancel", "demo-1"),
    ]


def test_a_standby_is_prepared_with_the_state_and_starts_from_the_last_commit(start):
    code = """
    def show(event, it, **more):
        file = it.state_directory / "data"
        data = file.read_text() if file.exists() else None
        note(event, name=it.name, data=data, checkpoint=it.checkpoint, **more)

    def start(shard):
        show("start", shard)
        if not shard.checkpoint:
            (shard.state_directory / "data").write_text("whole")
            while not shard.commit(b"then", wait=True).copied:
                time.sleep(0.05)
            (shard.state_directory / "data").write_text("torn")
            shard.store_checkpoint(b"later")
            note("committed", pid=os.getpid())

    def prepare(it):
        while not it.checkpoint and not it.cancelled.wait(0.05):
            pass
        show("prepare", it, standby=it.standby)

    ec.Worker(start=start, stop=lambda it: None, prepare=prepare).run()
    """
    run = start(program(code, replicas=2, shards={"names": ["acme"], "standbys": 1}))
    (holder,), (standby,) = run.wait_for_notes("committed"), run.wait_for_notes("prepare")
    assert (standby.name, standby.standby) == ("acme", "True")

    os.kill(int(holder.pid), signal.SIGKILL)

    heir = run.wait_for_notes("start", 2)[1]
    assert vars(heir) == {
        **{"event": "start", "worker": standby.worker, "name": "acme"},
        **{"data": "whole", "checkpoint": "b'then'"},
    }
    assert [it.worker for it in run.notes("prepare")].count(standby.worker) == 1


def test_prepare_reads_the_last_commit_and_start_what_stop_left(start):
    code = """
    def show(event, it):
        data = [file.read_text() for file in it.state_directory.iterdir()]
        note(event, data="".join(data), checkpoint=it.checkpoint)

    def start(shard):
        show("start", shard)
        (shard.state_directory / "data").write_text("running")
        shard.commit(b"1")

    def stop(shard):
        (shard.state_directory / "data").write_text("stopped")
        return b"2"

    ec.Worker(start=start, stop=stop, prepare=lambda it: show("prepare", it)).run()
    """
    run = start(program(code, shards={"count": 2}))
    run.settled(workers=1)

    run.edit(replicas=2)

    run.wait_for_notes("start", 3)
    assert [(it.event, it.data, it.checkpoint) for it in run.notes() if it.worker == "demo-1"] == [
        ("prepare", "running", "b'1'"),
        ("start", "stopped", "b'2'"),
    ]


@pytest.mark.parametrize("caller", ["start", "thread"])
def test_items_complete_and_fail_and_each_attempt_is_stopped_once(start, caller):
    code = f"""
    import threading
    threads = {{}}

    def work(shard):
        shard.fail("no such table") if shard.name == "bad" else shard.complete(b"end")
        note("ended", name=shard.name)

    def start(shard):
        note("start", name=shard.name)
        threads[shard.id] = threading.Thread(target=work, args=[shard])
        threads[shard.id].start()
        if {caller == "start"}:
            threads[shard.id].join()

    def stop(shard):
        threads.pop(shard.id).join()
        note("stop", name=shard.name)

    ec.Worker(start=start, stop=stop).run()
    """
    shards = {"names": ["bad", "good"], "completion": "OnSuccess", "maxAttempts": 2}
    run = start(program(code, shards=shards))

    assert run.exit_code() == 1
    for name, attempts in [("good", 1), ("bad", 2)]:
        events = [it.event for it in run.notes() if it.name == name]
        assert events == ["start", "ended", "stop"] * attempts
    assert "no such table" in run.output()
    assert "Traceback" not in run.output()


def test_checkpoints_outlast_a_shutdown(start):
    cluster = program(COUNTER, shards={"count": 2})
    run = start(cluster)
    run.settled(workers=1)
    assert run.stop() == 0
    assert run.events()[2:] == ["stop", "stop", "end"]

    assert [it.count for it in start(cluster).wait_for_notes("start", 4)] == ["0", "0", "1", "1"]


def test_a_successor_leads_in_a_higher_term_from_the_last_global_state(start):
    code = """
    def start(role):
        state = ec.global_state()
        note("lead", term=role.term, heard=state and state.value["by"], pid=os.getpid())
        role.publish_global_state({"by": ec.assignment().worker})
        if not state:
            os._exit(3)

    ec.Worker(start_leading=start, stop_leading=lambda role: note("resign")).run()
    """
    run = start(program(code, replicas=2, stability={"windowSeconds": 600}))

    first, second = run.wait_for_notes("lead", 2)[:2]
    assert (first.heard, second.heard) == ("None", first.worker)
    assert int(first.term) < int(second.term)
    run.stop()
    assert run.events()[-1] == "resign"


def test_a_per_shard_process_speaks_for_its_own_shard(start):
    code = """
    shard = ec.current_shard()
    note("start", checkpoint=shard.checkpoint, key=ec.assignment().key)
    note("given", name=shard.name, directory=shard.state_directory.is_dir())
    if not shard.checkpoint:
        shard.store_checkpoint(b"7")
        sys.exit()
    shard.take_permit()
    shard.report_load(12.5, latency_milliseconds=40)
    ec.report_metrics({"queue": 3})
    ec.report_progress(9)
    ec.report_ready()
    try:
        shard.take_permit()
    except ec.Refused as refusal:
        note("refused", code=refusal.code)
    time.sleep(600)
    """
    shards = {"names": ["acme"], "startPermits": {"intervalSeconds": 1, "dailyLimit": 1}}
    run = start(program(code, process={"mode": "PerShard", "ready": "Reported"}, shards=shards))

    assert run.wait_for_notes("refused")[0].code == "permits-spent"
    run.state(lambda state: state["shards"]["active"] == 1)
    assert [it.checkpoint for it in run.notes("start")] == ["None", "b'7'"]
    assert run.notes("start")[0].key == "Hash"
    assert (run.notes("given")[0].name, run.notes("given")[0].directory) == ("acme", "True")
    assert base64.b64decode(run.get("shards/0/checkpoint")[1]["checkpoint"]) == b"7"
    wait_to_match(lambda: run.get("workers/demo-0")[1], {"step": 9, "metrics": {"queue": 3}})


def test_a_worker_gets_no_shard_until_it_reports_ready(start):
    code = """
    while ec.assignment().state != "Active" and not os.path.exists("go"):
        time.sleep(0.05)
    note("ready", grants=sum(it.shard is not None for it in ec.assignment().grants))
    ec.report_ready()
    """
    run = start(program(dedent(code) + COUNTER, process={"ready": "Reported"}, shards={"count": 1}))
    run.state(lambda state: state["workers"])
    run.touch("go")

    run.settled(workers=1)
    assert (run.events(), run.notes("ready")[0].grants) == (["ready", "start"], "0")


def test_a_rank_reads_its_assignment_and_the_state_that_it_published(start):
    code = """
    import dataclasses, json
    before = ec.assignment()
    ec.publish_global_state({"step": 4})
    while not (now := ec.assignment(after=before.version)).global_state:
        before = now
    json.dump(dataclasses.asdict(now), open("assignment", "w"))
    """
    run = start(program(code, process={"mode": "PerRank"}))

    assert run.exit_code() == 0
    expected = {
        **{"worker": "demo-0", "state": "Active", "group": "Running", "epoch": 1, "world_size": 1},
        **{"rank": 0, "position": 1, "coordinator": {"worker": "demo-0", "address": "127.0.0.1"}},
        "global_state": {"value": {"step": 4}, "active_workers": 1},
    }
    assert matches(json.loads((run.directory / "assignment").read_text()), expected)
