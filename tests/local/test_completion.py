"""Shards that end: `completion: OnSuccess`."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

from local.application import SCRIPT, Application
from local.harness import BINARY, ROOT, manifest, with_shards
from waiting import matches, wait_for

ITEMS = Path(BINARY).parent / "examples" / "items"

# An item does what its name says.
BY_NAME = """
trap 'printf half >"$EC_CHECKPOINT_FILE"; exit 0' TERM
note start "name=$EC_SHARD_NAME found=$(cat "$EC_CHECKPOINT_FILE")" \
    "agent=$(cut -d' ' -f4 /proc/$PPID/stat)"
case $EC_SHARD_NAME in
bad*) [ -e mended ] || exit 7 ;;
slow*) await go ;;
esac
"""


def items(*names, replicas=1, **shards):
    return with_shards(replicas, names=names, completion="OnSuccess", **shards)


def per_worker(command, *names, **shards):
    return manifest(command, shards={"names": names, "completion": "OnSuccess"} | shards)


def starts(run, name):
    return [it for it in run.notes("start") if it.name == name]


def runs(run):
    return Counter(it.name for it in run.notes("start"))


def rows(ec):
    return {it["name"]: it for it in ec.json("shards demo")}


def test_two_hundred_items_run_once_each_and_no_more_at_a_time_than_allowed(start):
    cluster = with_shards(2, count=200, completion="OnSuccess", maxPerWorker=4)

    run = start(cluster, "note start; note end")

    assert run.exit_code() == 0
    assert sorted(int(it.shard) for it in run.notes("start")) == list(range(200))
    running = Counter()
    for note in run.notes():
        running[note.worker] += 1 if note.event == "start" else -1
        assert running[note.worker] <= 4
    assert len(running) == 2
    assert "all the work has finished" in run.output()


def test_a_worker_runs_one_item_at_a_time_unless_told_otherwise(start):
    run = start(items("slow-1", "slow-2", "slow-3"), BY_NAME)

    run.wait_for_shards(count=3, active=1, unowned=2)

    run.edit_shards(maxPerWorker=2)
    run.wait_for_shards(active=2, unowned=1)


def test_a_failing_item_is_retried_elsewhere_up_to_its_limit_and_fails_the_end_by_name(start, ec):
    cluster = items("bad", "good", "slow", replicas=2, maxAttempts=2, maxPerWorker=2)
    cluster["spec"]["tolerance"] = {"maxConsecutiveFailures": 1, "onExceeded": "Fail"}
    run = start(cluster, BY_NAME)

    state = run.wait_for_shards(count=3, active=1, succeeded=1, failed=1)

    assert state["phase"] == "Running"
    assert sorted(it.worker for it in starts(run, "bad")) == ["demo-0", "demo-1"]
    ended = {"bad": {"state": "Failed", "attempts": 2}, "good": {"state": "Succeeded"}}
    assert matches(rows(ec), ended)
    (event,) = (it for it in ec.json("events demo") if it["reason"] == "ShardFailed")
    assert (event["type"], "bad" in event["message"]) == ("Warning", True)

    run.touch("go")

    assert run.exit_code() == 1
    assert "bad" in run.output().splitlines()[-1]
    assert runs(run) == {"bad": 2, "good": 1, "slow": 1}


def test_a_fatal_exit_code_fails_its_item_at_the_first_attempt(start):
    cluster = items("bad", "good")
    cluster["spec"]["tolerance"] = {"fatalExitCodes": [7]}

    run = start(cluster, BY_NAME)

    assert run.exit_code() == 1
    assert runs(run) == {"bad": 1, "good": 1}


def test_the_death_of_its_worker_costs_an_item_an_attempt(start, ec):
    run = start(items("slow"), BY_NAME)

    os.kill(int(run.wait_for_notes("start")[0].agent), signal.SIGKILL)

    run.wait_for_notes("start", 2)
    assert rows(ec)["slow"]["attempts"] == 1


def test_exiting_with_0_on_request_is_neither_success_nor_an_attempt(start, ec):
    run = start(items("good", "slow", maxAttempts=1, maxPerWorker=2), BY_NAME)

    def wait_for_start(count):
        wait_for(lambda: len(starts(run, "slow")) == count)
        run.wait_for_shards(active=1, succeeded=1, failed=0)

    wait_for_start(1)
    run.edit_shards(paused=["slow"])
    run.wait_for_shards(paused=1, succeeded=1)
    run.edit_shards(paused=[])
    wait_for_start(2)
    ec("drain demo demo-0")
    wait_for_start(3)
    ec("suspend demo")
    run.wait_for_shards(unowned=1, succeeded=1)
    ec("resume demo")
    wait_for_start(4)
    run.touch("go")

    assert run.exit_code() == 0
    assert [it.found for it in starts(run, "slow")] == ["", "half", "half", "half"]
    assert runs(run)["good"] == 1


def test_what_is_done_stays_done_in_the_next_run_which_retries_only_the_rest(start):
    cluster = items("bad", "good", "slow", maxAttempts=1, maxPerWorker=3)
    run = start(cluster, BY_NAME)
    run.wait_for_shards(active=1, succeeded=1, failed=1)
    wait_for(lambda: starts(run, "slow"))
    run.stop()
    run.touch("mended")
    run.touch("go")

    assert start(cluster, BY_NAME).exit_code() == 0
    assert runs(run) == {"bad": 2, "good": 1, "slow": 2}
    assert start(cluster, BY_NAME).exit_code() == 0
    assert runs(run) == {"bad": 2, "good": 1, "slow": 2}


def test_restart_retries_the_failed_and_not_the_done(start, ec):
    run = start(items("bad", "good", "slow", maxAttempts=1, maxPerWorker=3), BY_NAME)
    run.wait_for_shards(active=1, succeeded=1, failed=1)
    run.touch("mended")

    ec("restart demo")

    run.wait_for_shards(succeeded=2, failed=0)
    # The restart replaces the pod too, which can move the retry before it has ended.
    assert (runs(run)["bad"], runs(run)["good"]) in ((2, 1), (3, 1))


def test_a_done_name_that_is_removed_and_put_back_is_still_done_and_a_new_one_runs(start):
    run = start(items("good", "slow", maxPerWorker=2), BY_NAME)
    run.wait_for_shards(active=1, succeeded=1)

    run.edit_shards(names=["slow"])
    run.wait_for_shards(count=1, succeeded=0)
    run.edit_shards(names=["slow", "new"])
    run.wait_for_shards(count=2, succeeded=1)
    run.edit_shards(names=["slow", "new", "good"])

    run.wait_for_shards(count=3, succeeded=2)
    assert runs(run) == {"good": 1, "slow": 1, "new": 1}


def test_idle_workers_are_shed_and_the_one_with_the_last_item_is_left_alone(start):
    cluster = items("good-1", "good-2", "slow", replicas=3)
    cluster["spec"] |= {"minWorkers": 1, "stability": {"windowSeconds": 1}}
    run = start(cluster, BY_NAME)
    run.wait_for_shards(active=1, succeeded=2)

    def workers():
        return {it["name"] for it in run.state()["workers"]}

    (last,) = wait_for(lambda: starts(run, "slow"))
    wait_for(lambda: workers() == {last.worker})
    run.touch("go")
    assert run.exit_code() == 0
    assert runs(run)["slow"] == 1


def test_a_per_worker_process_ends_its_items_through_the_local_api(start):
    run = start(
        per_worker(["sh", "work.sh"], "a", "b", "c", maxPerWorker=3, maxAttempts=1),
        SCRIPT,
    )
    process = Application(run.wait_for_notes("start")[0])
    grants = {it["name"]: it for it in map(process.wait_for_grant, range(3))}

    def route(name, verb):
        return f"shards/{name}/{verb}?token={grants[name]['token']}"

    assert process.refusal("POST", "shards/a/complete?token=1") == (409, "stale-token")
    assert process.call("POST", route("a", "complete"), b"7")[0] == 204
    assert process.call("POST", route("b", "fail"), b"no such table")[0] == 204

    # With no wait, as the answers say that both are stored.
    assert matches(run.state()["shards"], {"succeeded": 1, "failed": 1})
    assert run.get("shards/a/checkpoint") == (200, {"checkpoint": "Nw=="})
    run.wait_for_output("was the last.*shard b.*no such table")
    wait_for(lambda: process.grants().keys() - {None} == {grants["c"]["shard"]})
    assert process.refusal("POST", route("a", "fail")) == (409, "stale-token")


def test_a_shard_of_a_service_cannot_be_completed(start):
    run = start(manifest(shards={"count": 1}), SCRIPT)
    process = Application(run.wait_for_notes("start")[0])
    token = process.wait_for_grant(0)["token"]

    for verb in ("complete", "fail"):
        assert process.refusal("POST", f"shards/0/{verb}?token={token}") == (403, "forbidden")


PYTHON = f"""
import sys, threading
sys.path.insert(0, {str(ROOT / "sdk/python/src")!r})
import elastic_cluster as ec

def work(shard):
    with open("journal", "a") as journal:
        journal.write(f"start name={{shard.name}}\\n")
    shard.fail("no such table") if shard.name == "bad" else shard.complete(b"7")

ec.Worker(
    start=lambda shard: threading.Thread(target=work, args=[shard]).start(), stop=lambda shard: None
).run()
"""


def test_a_python_worker_completes_and_fails_items(start):
    run = start(per_worker([sys.executable, "-c", PYTHON], "a", "bad", "c", maxAttempts=2))

    assert run.exit_code() == 1
    assert runs(run) == {"a": 1, "bad": 2, "c": 1}
    assert "no such table" in run.output()
    assert "Traceback" not in run.output()


def test_a_rust_worker_completes_and_fails_items(start):
    run = start(per_worker([str(ITEMS)], "a", "bad", "c", maxAttempts=2))

    assert run.exit_code() == 1
    attempts = {name: run.output().count(f"item {name} attempt") for name in ("a", "bad", "c")}
    assert attempts == {"a": 1, "bad": 2, "c": 1}
