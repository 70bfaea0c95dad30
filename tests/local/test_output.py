"""`process.output`: telling apart the lines of a pod's processes."""

import json
import sys

import pytest
from local.harness import manifest

SCRIPT = """
echo "out of $RANK$EC_SHARD"
echo "error of $RANK$EC_SHARD" >&2
echo '{"loss": 0.5}'
"""
# Unlabelled, a line of the other stream could land in the middle of it.
UNENDED = "printf 'no end'"


def lines(run):
    printed = [line.split(" | ", 1) for line in run.output().splitlines()]
    return sorted(line for source, line in printed if "demo-" in source and "INFO" not in line)


def job(command=("sh", "work.sh"), **process):
    return manifest(command, replicas=2, process={"mode": "PerRank", "perWorker": 2} | process)


def test_each_line_of_each_rank_has_its_number_and_json_stays_json(start):
    run = start(job(), SCRIPT + UNENDED)

    assert run.exit_code() == 0
    texts = ["error of {}", "no end", "out of {}"]
    assert [it for it in lines(run) if it.startswith("[")] == [
        f"[rank {rank}] {text.format(rank)}" for rank in range(4) for text in texts
    ]
    assert [json.loads(it) for it in lines(run) if it.startswith("{")] == [
        {"rank": rank, "loss": 0.5} for rank in range(4)
    ]


def test_a_shards_lines_have_its_number(start):
    run = start(manifest(process={"mode": "PerShard"}, shards={"count": 2}), SCRIPT + "idle")

    for shard in range(2):
        run.wait_for_output(rf"\| \[shard {shard}\] error of {shard}\n")


def test_a_rank_that_starts_warm_is_labelled_too(start):
    code = "import os; print('I am', os.environ['RANK'])"
    run = start(job([sys.executable, "-c", code], preload=["json"]))

    assert run.exit_code() == 0
    assert [it for it in lines(run) if "I am" in it] == [f"[rank {n}] I am {n}" for n in range(4)]


@pytest.mark.parametrize("process", [{"output": "Raw"}, {"perWorker": 1}, {"launcher": True}])
def test_raw_output_and_that_of_a_lone_process_are_left_alone(start, process):
    run = start(job(**process), SCRIPT)

    assert run.exit_code() == 0
    assert {"out of 0", "error of 1", '{"loss": 0.5}'} <= set(lines(run))
