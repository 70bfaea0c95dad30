"""Each of the soak's judgements of a PerRank job can fail."""

import pytest
from e2e.soaking import judge_ranks
from e2e.soaking.disturbances import Disturbances
from e2e.support.history import History


def rank(number, pod, epoch=2, size=2, master="a:2", found="", copied="", time=20) -> list[str]:
    said = f"start {size}", f"master {master}", f"found files:{found}", f"copied files:{copied}"
    return [f"journal {time} rank-{number} {epoch} {pod} {pod} {epoch} {it}" for it in said]


def findings(*ranks: list[str], killed="") -> list[str]:
    first = [rank(n, pod, 1, master="a:1", copied=pod, time=10) for n, pod in enumerate("ab")]
    faults = Disturbances()
    faults.add(15, 15, killed)
    history = History(line for lines in (*first, *ranks) for line in lines)
    return [it.split(":")[0] for it in judge_ranks.violations(history, faults)]


HEIR = rank(0, "a", found="a,b")
BAD_RANKS = "ranks are not 0 to n-1, one for each pod"


@pytest.mark.parametrize(
    ("other", "found"),
    [
        (rank(1, "c"), []),
        (rank(1, "c", size=3), ["two sizes"]),
        (rank(1, "c", master="c:2"), ["two masters"]),
        (rank(0, "c"), [BAD_RANKS]),
        (rank(2, "c"), [BAD_RANKS]),
        (rank(1, "a"), [BAD_RANKS]),
        (rank(1, "c", time=9), ["epochs overlap"]),
    ],
)
def test_an_epoch_has_one_picture(other, found):
    assert findings(HEIR, other) == found


def test_a_copied_file_is_lost_only_with_two_pods():
    without_b = rank(0, "c", found="a"), rank(1, "d")
    assert findings(*without_b, killed="b") == ["file lost without cause"]
    assert findings(*without_b, killed="ab") == []


def test_an_epoch_that_ended_before_all_ranks_started_shows_no_loss():
    assert findings(rank(0, "a", found="a"), killed="b") == []
