"""A command that cannot start is reported with its cause."""

import pytest
from local.harness import manifest, per_shard


@pytest.mark.parametrize(
    ("mode", "command", "cause"),
    [
        ("PerWorker", "no-such-program", "code 127: no-such-program: No such file"),
        ("PerRank", "no-such-program", "code 127: no-such-program: No such file"),
        ("PerShard", "./work.sh", "code 126: ./work.sh: Permission denied"),
    ],
)
def test_a_command_that_cannot_start_is_charged_with_its_cause(start, mode, command, cause):
    shards = {"count": 1} if mode == "PerShard" else None
    tolerance = {"maxConsecutiveFailures": 2, "onExceeded": "Fail"}
    run = start(manifest([command], process={"mode": mode}, shards=shards, tolerance=tolerance))

    assert run.exit_code() == 1
    assert "the cluster has failed: 2 failures in a row" in run.output()
    assert f"the command could not start with {cause}" in run.output()


def test_a_shard_that_cannot_be_started_takes_no_other_down(start):
    script = """
    note start shard=$EC_SHARD
    trap 'note stop; exit' TERM
    if [ "$EC_SHARD" = 1 ]; then rm "$EC_CHECKPOINT_FILE"; mkdir "$EC_CHECKPOINT_FILE"; exit 0; fi
    sleep 600 & wait
    """
    run = start(per_shard(count=2), script)

    run.wait_for_output("(?s)(shard 1: the command could not start.*Is a directory.*){2}")

    assert sorted(note.shard for note in run.notes("start")) == ["0", "1"]
    assert "stop" not in run.events()
