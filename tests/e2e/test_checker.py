"""The checker that judges every other test can itself fail."""

import pytest
from e2e.support.history import Gap, History

FIRST_HOLDER = """
journal 1.0 shard-0 7 demo-0 demo-0-1 a start 0-0
journal 2.0 shard-0 7 demo-0 demo-0-1 a stored 7-5
journal 3.0 shard-0 7 demo-0 demo-0-1 a act 1
"""


def history(*lines: str) -> History:
    return History([*FIRST_HOLDER.splitlines(), *(f"journal {line}" for line in lines)])


def findings(*lines: str) -> list[str]:
    return [violation.split(":")[0] for violation in history(*lines).violations()]


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("4.0 shard-0 8 demo-1 demo-1-1 b start 7-5", id="a handover"),
        pytest.param("4.0 shard-0 8 demo-1 demo-1-1 b start 7-6", id="an unacknowledged write"),
        pytest.param("4.0 shard-0 7 demo-0 demo-0-1 b start 7-5", id="a restart in place"),
        pytest.param("2.0 shard-1 3 demo-1 demo-1-1 b start 0-0", id="another shard"),
    ],
)
def test_a_sound_history_passes(line):
    assert findings(line) == []


def test_a_holder_that_acts_after_its_successor_began_is_an_overlap():
    successor = "4.0 shard-0 8 demo-1 demo-1-1 b start 7-5"
    assert findings(successor, "4.1 shard-0 7 demo-0 demo-0-1 a act 2") == ["overlap"]


def test_two_processes_of_one_pod_on_one_shard_are_an_overlap():
    assert findings("2.5 shard-0 7 demo-0 demo-0-1 b start 7-5") == ["overlap"]


@pytest.mark.parametrize("token", [6, 7])
def test_a_new_holder_whose_token_is_no_higher_is_found(token):
    assert findings(f"4.0 shard-0 {token} demo-1 demo-1-1 b start 7-5") == ["token did not rise"]


@pytest.mark.parametrize("checkpoint", ["0-0", "7-4", "6-99"])
def test_a_start_from_before_an_acknowledged_checkpoint_is_found(checkpoint):
    assert findings(f"4.0 shard-0 8 demo-1 demo-1-1 b start {checkpoint}") == ["checkpoint lost"]


def test_an_empty_journal_proves_nothing():
    assert History().violations() != []


def test_a_gap_counts_between_holders_and_at_the_end_of_the_period():
    moved = history("9.0 shard-0 8 demo-1 demo-1-1 b act 1")
    assert max(moved.gaps(2, 10)) == Gap(seconds=6, began=3, duty="shard-0")
    assert moved.longest_gap(2, 20) == 11
