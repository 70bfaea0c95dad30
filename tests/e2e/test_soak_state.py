"""Each of the soak's judgements of named shards can fail, and passes what the docs allow."""

import math

import pytest
from e2e.soaking import judge_state
from e2e.soaking.disturbances import Disturbances
from e2e.soaking.judge_state import Replacement, Tenant
from e2e.support.history import History

FIRST_HOLDER = [
    "100 start ,",
    "101 saved acme@101",
    "102 saved acme@102",
    "102 copied acme@102",
    "103 saved acme@103",
]
CLEAN_STOP = ["104 saved acme@104", "104 left acme@104"]
SET = Replacement("given", asked=103, confirmed=105)
NO_CAUSE, NO_EVENT = "state lost without cause", "state lost without an Event"
DISAGREE = "state and checkpoint disagree"


def start(time: int, state: str, checkpoint: str | None = None) -> list[str]:
    return [f"{time} start {state},{state if checkpoint is None else checkpoint}"]


def findings(*later: list[str], stop=(), killed=(), drained=(), at=104, **known) -> list[str]:
    lines = []
    for token, run in enumerate([[*FIRST_HOLDER, *stop], *later]):
        for time, said in (line.split(" ", 1) for line in run):
            lines.append(f"journal {time} acme {token} demo-0 pod-{token} a {said}")
    faults = Disturbances()
    faults.add(at, at, drained, planned=True)
    if killed:
        faults.add(at, at, killed)
    found = judge_state.violations(History(lines), {"acme": Tenant(**known)}, faults)
    return [it.split(":")[0] for it in found]


def test_a_clean_stop_hands_on_its_last_mark():
    assert findings(start(110, "acme@104"), stop=CLEAN_STOP, drained="a") == []
    assert findings(start(110, "acme@102"), stop=CLEAN_STOP, drained="a") == [NO_CAUSE, NO_EVENT]


def test_a_kill_may_lose_only_what_was_not_copied():
    assert findings(start(110, "acme@102"), stop=CLEAN_STOP, killed="a") == []
    assert findings(start(110, "acme@101"), killed="a", losses_told={105}) == [NO_CAUSE]


@pytest.mark.parametrize(("told", "found"), [(105, []), (99, [NO_EVENT]), (900, [NO_EVENT])])
def test_the_loss_of_both_pods_needs_an_event_of_its_own_time(told, found):
    assert findings(start(110, "", "acme@103"), killed="ab", losses_told={told}) == found


@pytest.mark.parametrize("pods", [{"drained": "ab"}, {"killed": "ab", "at": 10}])
def test_neither_planned_changes_nor_old_faults_excuse_a_loss(pods):
    assert findings(start(110, "", "acme@103"), losses_told={105}, **pods) == [NO_CAUSE]


def test_a_version_that_a_holder_began_with_is_not_lost_in_silence():
    assert findings(start(110, "acme@103"), start(120, "acme@102"), killed="a") == [NO_EVENT]


def test_one_loss_is_not_counted_again_at_the_next_start():
    lost = start(110, "", "acme@103"), start(900, "", "acme@103")
    assert findings(*lost, killed="ab", losses_told={105}) == []


def test_a_removed_name_loses_its_state_but_not_its_checkpoint():
    removed = {"stop": CLEAN_STOP, "absences": [(103, 108)], "losses_told": {105}}
    assert findings(start(110, "", "acme@104"), **removed) == []
    assert findings(start(110, "", "acme@103"), **removed) == ["checkpoint lost"]


def test_lost_pods_do_not_take_the_checkpoint_with_them():
    assert findings(start(110, "", ""), killed="ab", losses_told={105}) == ["checkpoint lost"]


@pytest.mark.parametrize("checkpoint", ["acme@103", ""])
def test_a_state_with_another_checkpoint_than_its_own_is_found(checkpoint):
    assert findings(start(110, "acme@102", checkpoint)) == [DISAGREE]


@pytest.mark.parametrize("given", [("wonka@103", "acme@103"), ("acme@103", "wonka@103")])
def test_the_state_or_the_checkpoint_of_another_name_is_found(given):
    assert findings(start(110, *given)) == ["not its own"]


def test_a_checkpoint_that_was_set_stands_only_until_the_next_version():
    second = [*start(110, "acme@103", "given"), "111 saved acme@111"]
    assert findings(second, start(120, "acme@103", "given"), replacements=[SET]) == []
    assert findings(second, start(120, "acme@111", "given"), replacements=[SET]) == [DISAGREE]


@pytest.mark.parametrize(
    ("confirmed", "found"), [(105, ["checkpoint set ignored"]), (math.inf, [])]
)
def test_a_checkpoint_that_was_set_must_be_used_if_the_command_succeeded(confirmed, found):
    asked = Replacement("given", 103, confirmed)
    assert findings(start(110, "acme@103"), replacements=[asked]) == found
