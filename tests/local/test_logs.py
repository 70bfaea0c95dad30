"""The command `logs`, against `local`."""

import json
import os
import re
import shutil
import signal
import stat

import pytest
from local.harness import manifest, per_shard, with_shards
from waiting import wait_for

SHARD = """echo "hello from $EC_SHARD_NAME$EC_SHARD on $EC_WORKER"
echo '{"said": "in JSON"}' >&2
trap 'echo "bye from $EC_SHARD"; exit' TERM
note start; idle
"""
RANK = """echo "I am $RANK in epoch $EC_EPOCH"; note start; idle"""


def said(output, pattern="(hello|bye) from .*"):
    return [it[0] for it in re.finditer(pattern, output)]


def wait_to_read(ec, line, expected, *pattern):
    wait_for(lambda: len(said(ec(line), *pattern)) >= len(expected))
    assert said(ec(line), *pattern) == expected


def test_a_shard_is_followed_through_a_move_and_a_crash_and_can_be_read_after_the_run(start, ec):
    run = start(per_shard(2, replicas=2), SHARD)
    run.settled(2)
    here, there = (it["worker"] for it in ec.json("shards demo"))
    story = [f"hello from 0 on {here}", "bye from 0", *[f"hello from 0 on {there}"] * 2]

    with ec.background("logs demo --shard 0 -f") as following:
        following.wait_for(story[0])
        run.wait_for_notes("start", 2)
        ec(f"move demo 0 {there}")
        moved = wait_for(lambda: [it for it in run.notes("start") if it.shard == "0"][1:])[0]
        following.wait_for(story[2])
        os.kill(int(moved.pid), signal.SIGKILL)
        wait_for(lambda: said(following.log.read_text()) == story)
        following.wait_for("shard 0 exited with code 137")
        assert "shard 1" not in following.log.read_text()

    run.wait_for_notes("start", 4)
    assert run.stop() == 0
    assert said(ec("logs demo --shard 0")) == [*story, "bye from 0"]
    lines = [json.loads(it) for it in ec("logs demo --shard 0 -o json").splitlines()]
    objects = [(it["pod"], json.loads(it["line"])) for it in lines if it["line"].startswith("{")]
    assert objects == [(f"{it}-1", {"shard": 0, "said": "in JSON"}) for it in (here, there, there)]
    assert ec("logs demo --tail 2").splitlines() == ec("logs demo").splitlines()[-2:]
    assert stat.S_IMODE((run.directory / ".elastic-cluster/demo.logs").stat().st_mode) == 0o700


def test_a_rank_with_no_label_is_followed_from_pod_to_pod(start, ec):
    run = start(manifest(replicas=2, process={"mode": "PerRank"}), RANK)
    run.wait_for_notes("start", 2)

    with ec.background("logs demo --rank 0 -f") as following:
        following.wait_for("I am 0 in epoch 1")
        ec("promote demo")
        following.wait_for("I am 0 in epoch 2")

    expected = ["demo-1-1 | I am 1 in epoch 1", "demo-0-1 | I am 1 in epoch 2"]
    wait_to_read(ec, "logs demo --rank 1", expected, ".*I am.*")
    assert said(following.log.read_text(), "I am .") == ["I am 0"] * 2


def test_a_rank_among_several_in_a_pod_has_only_its_own_lines(start, ec):
    run = start(manifest(replicas=2, process={"mode": "PerRank", "perWorker": 2}), RANK)
    run.wait_for_notes("start", 4)

    wait_to_read(ec, "logs demo --rank 3", ["demo-1-1 | [rank 3] I am 3"], r".*I am \d")
    assert ec.run("logs demo --rank 4") == ("", "no pod has a line of rank 4\n")


def test_a_worker_is_followed_into_its_next_pod(start, ec):
    run = start(manifest(replicas=2), 'echo "hello from $HOSTNAME"; idle')
    run.settled(2)

    with ec.background("logs demo --worker demo-1 -f") as following:
        following.wait_for("hello from demo-1-1")
        ec("drain demo demo-1")
        following.wait_for("hello from demo-1-2")

    assert said(following.log.read_text()) == ["hello from demo-1-1", "hello from demo-1-2"]


def test_a_named_shard_is_found_by_its_number_too_and_raw_output_by_its_pod(start, ec):
    cluster = with_shards(2, names=["acme", "globex"])
    cluster["spec"]["process"]["output"] = "Raw"
    start(cluster, SHARD).settled(2)
    worker = ec.json("shards demo")[1]["worker"]

    for shard in ("globex", "1"):
        wait_to_read(ec, f"logs demo --shard {shard}", [f"hello from globex1 on {worker}"])


@pytest.mark.parametrize(
    ("output", "value", "shown"),
    [
        ({"output": "Raw"}, "$EC_SHARD", '{"shard":1}'),
        ({}, "0", '{"ec_shard":"globex","shard":0}'),
    ],
    ids=["its number", "something else"],
)
def test_a_named_shards_lines_may_have_a_field_of_their_own(start, ec, output, value, shown):
    cluster = with_shards(names=["acme", "globex"])
    cluster["spec"]["process"] |= output
    start(cluster, f'echo "{{\\"shard\\":{value}}}"; idle').settled(1)

    wait_to_read(ec, "logs demo --shard globex", [shown], "{.*")


def test_the_work_goes_on_when_the_logs_are_deleted(start, ec):
    run = start(manifest(), "idle")
    run.settled(1)

    shutil.rmtree(run.directory / ".elastic-cluster/demo.logs")
    run.edit(replicas=2)

    run.settled(2)
    run.wait_for_output("demo-1-1 gets no log file")


def test_following_goes_on_through_the_rotation_of_a_file(start, ec):
    script = 'echo first; await go; for n in $(seq 300); do printf "%s %50000s\\n" $n .; done; idle'
    run = start(manifest(), script)
    run.wait_for_output("first")

    with ec.background("logs demo -f") as following:
        following.wait_for("first")
        run.touch("go")
        following.wait_for(r"\| 300 ")

    assert (run.directory / ".elastic-cluster/demo.logs/demo-0-1.log.1").exists()
    assert re.findall(r"\| (\d+) ", following.log.read_text()) == [str(n + 1) for n in range(300)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("demo --shard 5", "there is no shard 5: they are numbered 0 to 0"),
        ("demo --rank 0", "only PerRank has a log for each rank"),
        ("demo --worker demo-9", "no pod of a worker named demo-9 has a log"),
        ("other", ".elastic-cluster has no logs of other"),
    ],
)
def test_what_is_not_there_is_named(start, ec, line, cause):
    start(per_shard(), "idle").settled(1)

    assert ec.refusal(f"logs {line}").startswith(cause)
