"""The agent in mode PerShard."""

import os
import signal
from itertools import pairwise

from local.harness import EXCLUSIVE, per_shard
from waiting import wait_for


def test_each_shard_gets_a_process_with_its_variables(start):
    script = """
    note start "cluster=$EC_CLUSTER count=$EC_SHARD_COUNT token=$EC_SHARD_TOKEN url=$EC_AGENT_URL" \
        "bytes=$(wc -c <"$EC_CHECKPOINT_FILE")"
    idle
    """
    run = start(per_shard(count=3, replicas=2), script)
    notes = run.wait_for_notes("start", 3)

    assert sorted(note.shard for note in notes) == ["0", "1", "2"]
    assert {(it.cluster, it.count, it.epoch, it.bytes) for it in notes} == {("demo", "3", "1", "0")}
    for note in notes:
        assert note.url.startswith("http://127.0.0.1:")
    for key, shard in [("user:42", 0), ("a", 1), ("orders/2024", 2)]:
        _, route = run.get(f"route?key={key}")
        (note,) = (note for note in notes if note.shard == str(shard))
        assert route["shard"] == shard
        assert (route["holder"]["worker"], route["holder"]["token"]) == (
            note.worker,
            int(note.token),
        )


def test_a_crashing_shard_restarts_from_its_checkpoint_with_back_off_and_alone(start):
    script = """
    count=$(cat "$EC_CHECKPOINT_FILE")
    note start "count=${count:=0} time=$(cut -d' ' -f1 /proc/uptime)"
    [ "$EC_SHARD" = 0 ] && [ "$count" -lt 3 ] || idle
    echo $((count + 1)) >"$EC_CHECKPOINT_FILE"
    exit 7
    """
    run = start(per_shard(count=2), script)
    crashing = [note for note in run.wait_for_notes("start", 5) if note.shard == "0"]

    assert [note.count for note in crashing] == ["0", "1", "2", "3"]
    gaps = [float(later.time) - float(earlier.time) for earlier, later in pairwise(crashing)]
    assert gaps[1] > 0.98
    assert gaps[2] > 1.98
    last = run.state(lambda state: state["failures"]["total"] == 3)["failures"]["last"]
    assert (last["reason"], last["shard"], last["exitCode"]) == ("ProcessExited", 0, 7)
    wait_for(lambda: run.get("shards/0/checkpoint") == (200, {"checkpoint": "Mwo="}))


def test_an_oversized_checkpoint_is_dropped_and_never_blocks_the_release(start):
    script = """
    trap 'head -c $((4096 + EC_SHARD)) /dev/zero >"$EC_CHECKPOINT_FILE"; exit' TERM
    note start "bytes=$(wc -c <"$EC_CHECKPOINT_FILE")"
    idle
    """
    run = start(per_shard(count=2), script)
    run.wait_for_notes("start", 2)

    run.edit(suspend=True)
    run.wait_for_output("shard 1 keeps its earlier checkpoint: .* limit of 4096 bytes")
    run.state(lambda state: state["shards"]["unowned"] == 2)
    run.edit(suspend=False)

    again = run.wait_for_notes("start", 4)[2:]
    assert {note.shard: note.bytes for note in again} == {"0": "4096", "1": "0"}
    assert run.state()["failures"]["total"] == 0


def test_the_shards_of_a_killed_agent_die_with_it_and_run_elsewhere(start):
    run = start(per_shard(count=2, replicas=2, grace=1), EXCLUSIVE)
    victim = run.wait_for_notes("start", 2)[0]

    os.kill(int(victim.agent), signal.SIGKILL)

    assert run.wait_for_notes("start", 3)[2].shard == victim.shard
    failures = run.settled(workers=2)["failures"]
    assert (failures["total"], failures["last"]["worker"]) == (1, victim.worker)
    assert (failures["last"]["reason"], failures["last"]["exitCode"]) == ("ContainerEnded", 137)
    assert run.notes("overlap") == []
