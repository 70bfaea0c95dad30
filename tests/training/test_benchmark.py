"""The training benchmark's arithmetic, on logs whose answers are known."""

import runpy

import pytest
from harness.processes import ROOT

Steps = runpy.run_path(str(ROOT / "benchmarks/training/steps.py"))["Steps"]


def group(pods, first_time, numbers):
    """One step each second."""
    return [
        f"step {first_time + age} {pod} 1 1 {number} {age} {rank} {len(pods)}\n"
        for age, number in enumerate(numbers)
        for rank, pod in enumerate(pods)
    ]


def read(tmp_path, *groups):
    (tmp_path / "steps").write_text("".join(line for it in groups for line in it))
    return Steps(tmp_path / "steps")


def test_the_pauses_and_lost_steps_of_two_restarts_are_added_up(tmp_path):
    steps = read(
        tmp_path,
        group("abc", 1, [1, 2, 3]),
        ["mark 4.5 a 1 1 restored\n"],
        group("ab", 5, [3]),
        ["mark 7.5 a 1 1 restored\n"],
        group("ab", 8, [4, 5, 6]),
    )

    assert steps.recovery(since=3.5, size=2, steady=3) is None
    assert steps.recovery(since=3.5, size=3, steady=2) is None
    assert steps.recovery(since=3.5, size=2, steady=2) == {
        "pause": 5,
        "steps_lost": 1,
        "step": 1,
        "phases": {"restored": 4, "step": 4.5},
    }


@pytest.mark.parametrize(
    ("numbers", "gained", "lost"), [([4, 5, 6], 4, 0), ([3, 4, 5], 3, 1), ([5, 6, 7], 5, 0)]
)
def test_goodput_counts_each_step_of_its_minutes_once(tmp_path, numbers, gained, lost):
    steps = read(tmp_path, group("abc", 1, [1, 2, 3]), group("ab", 6, numbers))

    progress = steps.progress(start=1.5, end=7.5)

    # The last two steps had two ranks, and the others three.
    batches = 2 * 2 + 3 * (gained - 2)
    assert progress == {
        "batches": batches,
        "steps": gained,
        "steps_lost": lost,
        "changes": 1,
        "paused": 3,
    }
