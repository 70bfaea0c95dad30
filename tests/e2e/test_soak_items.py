"""Each of the soak's judgements of shards that end can fail."""

from e2e.soaking import judge_items
from e2e.support.history import History

SUCCESS = ["1 demo/0 7 demo-0 pod-a a start new", "2 demo/0 7 demo-0 pod-a a exit 0"]
AGAIN = ["4 demo/0 8 demo-1 pod-b b start new", "5 demo/0 8 demo-1 pod-b b exit 0"]


def findings(lines: list[str], recorded: float | None) -> list[str]:
    history = History(f"journal {line}" for line in lines)
    done = {"demo/0": recorded} if recorded else {}
    return [it.split(":")[0] for it in judge_items.violations(history, done, due=["demo/0"])]


def test_an_item_may_run_again_only_until_it_is_recorded_as_done():
    assert findings(SUCCESS + AGAIN, recorded=6) == []
    assert findings(SUCCESS + AGAIN, recorded=3) == ["ran again"]


def test_an_item_that_is_recorded_as_done_must_have_succeeded():
    failure = "2 demo/0 7 demo-0 pod-a a exit 1"
    for lines in [], SUCCESS[:1], [SUCCESS[0], failure]:
        assert findings(lines, recorded=3) == ["done without success"]


def test_an_item_of_an_ended_batch_must_be_recorded_as_done():
    assert findings(SUCCESS, recorded=None) == ["never done"]
