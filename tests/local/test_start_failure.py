"""A command that cannot start is reported with its cause."""

import pytest
from local.harness import manifest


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
