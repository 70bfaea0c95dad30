"""The examples, as the README has people run them."""

import re
import shutil

import pytest
from local.harness import EXAMPLES
from waiting import wait_for

START = r"shards-(\d+)-\d+ +\| \[shard \d+\] shard (\d+) starts at (\d+) with token (\d+)"
STOP = r"shards-(\d+)-\d+ +\| \[shard \d+\] shard (\d+) stops at (\d+)"


def test_twelve_shards_go_from_two_workers_to_four_in_six_moves_with_their_counts(start):
    example = (EXAMPLES / "shards.yaml").read_text()
    run = start(example)
    wait_for(lambda: len(re.findall(START, run.output())) == 12)
    before = run.settled(workers=2)
    assert [len(worker["shards"]) for worker in before["workers"]] == [6, 6]

    run.save(example.replace("replicas: 2", "replicas: 4"))
    after = run.settled(workers=4)
    wait_for(lambda: len(re.findall(START, run.output())) >= 18)
    wait_for(lambda: len(re.findall(STOP, run.output())) >= 6)
    starts, stops = re.findall(START, run.output()), re.findall(STOP, run.output())

    assert [len(worker["shards"]) for worker in after["workers"]] == [3, 3, 3, 3]
    assert (len(starts), len(stops)) == (18, 6)
    first_tokens = {shard: int(token) for _, shard, _, token in starts[:12]}
    last_counts = {shard: int(count) for _, shard, count in stops}
    for worker, shard, count, token in starts[12:]:
        assert worker in ("2", "3")
        assert int(count) == last_counts[shard] > 0
        assert int(token) > first_tokens[shard]

    assert run.stop() == 0
    assert len(re.findall(STOP, run.output())) == 18
    assert run.survivors() == []


@pytest.mark.skipif(not shutil.which("wget"), reason="the example needs wget")
def test_the_ranks_example_runs_to_its_last_step_and_succeeds(start):
    run = start((EXAMPLES / "ranks.yaml").read_text().replace('value: "60"', 'value: "1"'))

    assert run.exit_code() == 0
    assert sorted(re.findall(r"rank (\d) is done", run.output())) == ["0", "1", "2"]


def test_the_tenants_example_gives_each_its_rate_and_restarts_only_the_one_that_is_edited(start):
    def starts():
        return re.findall(r"(\w+) starts at offset (\d+), with (\d+) a second", run.output())

    example = (EXAMPLES / "tenants.yaml").read_text()
    run = start(example)
    run.wait_for_shards(active=2, paused=1)
    wait_for(lambda: len(starts()) == 2)
    assert sorted(starts()) == [("acme", "0", "10"), ("globex", "0", "1")]
    wait_for(lambda: run.get("shards/acme/checkpoint")[0] == 200)

    run.save(example.replace('"10"', '"20"'))

    wait_for(lambda: len(starts()) > 2)
    assert starts()[2:] == [("acme", run.wait_for_output(r"acme stops at offset (\d+)")[1], "20")]


def test_the_backfill_example_loads_each_day_once_and_retries_one_from_its_checkpoint(start):
    run = start((EXAMPLES / "backfill.yaml").read_text().replace("sleep 0.1", ":"))

    assert run.exit_code() == 0
    loaded = re.findall(r"(\S+) is loaded", run.output())
    assert sorted(loaded) == [f"2024-01-0{day}" for day in range(1, 9)]
    first, second = re.findall(r"(backfill-\d).* 2024-01-03 starts at hour (\d+)", run.output())
    assert (first[1], second[1]) == ("0", "12")
    assert first[0] != second[0]
