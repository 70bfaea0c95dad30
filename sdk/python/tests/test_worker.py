"""The order of a Worker's callbacks and calls."""

import threading
from contextlib import ExitStack
from pathlib import Path

import elastic_cluster as ec
import pytest
from waiting import PATIENCE, wait_for

ONE, TWO = {"shard": 1, "token": 11}, {"shard": 2, "token": 12}
REVOKED = {"confirmed": True, "revoked": True}
MOVE = {"shard": 1, "move": 5}
STANDBY = MOVE | {"standby": True}


@pytest.fixture
def work(agent):
    """Runs a Worker. Returns its callbacks so far, as `start 1`; each then calls the one given."""
    calls = []

    def noting(name, then):
        def callback(it):
            calls.append(f"{name} {it.shard if isinstance(it, ec.Preparation) else it.id}")
            return then and then(it)

        return callback

    with ExitStack() as stack:

        def work(**given):
            names = ["prepare", "cancel", "start", "stop"]
            work.worker = ec.Worker(**{name: noting(name, given.get(name)) for name in names})
            work.thread = threading.Thread(target=work.worker.run, daemon=True)
            work.thread.start()
            stack.callback(work.thread.join, PATIENCE)
            stack.callback(work.worker.close)
            return calls

        yield work


def wait_until_heard(agent):
    """Has the Worker hear the present assignment once more."""
    seen = len(agent.heard("assignment"))
    wait_for(lambda: len(agent.heard("assignment")) > seen + 1)


def test_a_shard_is_confirmed_before_start_ready_after_it_and_released_after_stop(agent, work):
    agent.answers["shards/1/checkpoint"] = 200, b"41"
    seen = {}

    def start(shard):
        seen.update(vars(shard), paths=[it.path for it in agent.requests if "shards" in it.path])

    work(start=start, stop=lambda shard: b"42")
    agent.assign(ONE)
    wait_for(lambda: agent.heard("shards/1/ready"))
    assert seen["paths"] == ["shards/1/confirm", "shards/1/checkpoint"]
    assert (seen["token"], seen["checkpoint"]) == (11, b"41")
    assert agent.heard("shards/1/confirm")[0].query == {"starting": "true", "token": "11"}

    agent.assign(ONE | REVOKED)
    release = wait_for(lambda: agent.heard("shards/1/release"))[0]
    assert (release.body, release.query) == (b"42", {"token": "11"})


def test_a_slow_start_holds_up_no_other_shard_and_hears_of_its_revocation(agent, work):
    calls = work(start=lambda shard: shard.id == 1 and shard.stopping.wait())
    agent.assign(ONE)
    wait_for(lambda: calls)
    agent.assign(ONE, TWO)
    wait_for(lambda: agent.heard("shards/2/ready"))
    agent.assign(ONE | REVOKED, TWO)
    wait_for(lambda: agent.heard("shards/1/release"))
    assert calls == ["start 1", "start 2", "stop 1"]
    assert agent.heard("shards/1/ready") == []


def test_a_new_token_starts_only_when_work_under_the_old_one_has_stopped(agent, work):
    tokens = []
    calls = work(start=lambda shard: tokens.append(shard.token))
    agent.assign(ONE)
    wait_for(lambda: tokens)
    agent.assign(ONE | {"token": 21})
    wait_for(lambda: tokens == [11, 21])
    assert calls == ["start 1", "stop 1", "start 1"]


def test_a_prepared_shard_that_starts_is_never_cancelled(agent, work):
    calls = work()
    agent.assign(prepare=[MOVE])
    assert wait_for(lambda: agent.heard("shards/1/prepared"))[0].query == {"move": "5"}
    assert agent.heard("assignment")[0].query == {"prepare": "true"}
    agent.assign(ONE)
    wait_for(lambda: agent.heard("shards/1/ready"))
    work.worker.close()
    work.thread.join()
    assert calls == ["prepare 1", "start 1", "stop 1"]


def test_a_slow_prepare_hears_of_its_cancellation_and_is_undone_before_the_next(agent, work):
    calls = work(prepare=lambda preparation: preparation.cancelled.wait())
    agent.assign(prepare=[MOVE])
    wait_for(lambda: calls)
    agent.assign(prepare=[MOVE | {"move": 6}])
    wait_for(lambda: len(calls) == 3)
    agent.assign()
    wait_for(lambda: calls == ["prepare 1", "cancel 1"] * 2)


def test_a_grant_that_ends_before_its_confirmation_never_starts(agent, work):
    agent.refuse("shards/1/confirm", 409, "stale-token")
    calls = work()
    agent.assign(prepare=[MOVE])
    wait_for(lambda: agent.heard("shards/1/prepared"))
    agent.assign(ONE)
    wait_for(lambda: agent.heard("shards/1/confirm"))
    agent.assign()
    wait_for(lambda: calls == ["prepare 1", "cancel 1"])


def test_a_standby_prepares_once_and_its_preparation_stays_current(agent, work):
    seen = []
    calls = work(prepare=seen.append, start=seen.append)
    place = {"name": "acme", "stateDirectory": "/state/1"}
    agent.assign(prepare=[STANDBY | place])
    wait_for(lambda: agent.heard("shards/1/prepared"))
    assert (seen[0].standby, seen[0].checkpoint) == (True, None)

    agent.assign(prepare=[STANDBY | place | {"checkpoint": "NDI=", "prepared": True}])
    wait_for(lambda: seen[0].checkpoint == b"42")
    agent.assign(ONE | place)

    wait_for(lambda: agent.heard("shards/1/ready"))
    assert calls == ["prepare 1", "start 1"]
    assert [(it.name, it.state_directory) for it in seen] == [("acme", Path("/state/1"))] * 2


@pytest.mark.parametrize("prepare", [lambda it: it.cancelled.wait(), lambda it: 1 / 0])
def test_a_failover_does_not_wait_for_a_prepare_that_is_slow_or_fails(agent, work, prepare):
    calls = work(prepare=prepare)
    agent.assign(prepare=[STANDBY])
    wait_for(lambda: calls)
    agent.assign(ONE)
    wait_for(lambda: agent.heard("shards/1/ready"))
    assert calls[-3:] == ["prepare 1", "cancel 1", "start 1"]


def test_what_was_prepared_for_one_name_is_undone_before_another_takes_its_number(agent, work):
    calls = work()
    agent.assign(prepare=[STANDBY | {"name": "acme"}])
    wait_for(lambda: agent.heard("shards/1/prepared"))
    agent.assign(ONE | {"name": "globex"})
    wait_for(lambda: calls == ["prepare 1", "cancel 1", "start 1"])


@pytest.mark.parametrize("stored", [True, False])
def test_a_shard_that_ends_inside_start_stops_once_though_its_grant_lingers(agent, work, stored):
    def start(shard):
        try:
            shard.complete(b"last")
        except ec.Refused as refusal:
            refusals.append(refusal.code)

    refusals = []
    if not stored:
        agent.refuse("shards/1/complete", 503, "unavailable")
    calls = work(start=start)
    agent.assign(ONE)
    wait_for(lambda: "stop 1" in calls)
    wait_until_heard(agent)

    assert calls == ["start 1", "stop 1"]
    assert refusals == ([] if stored else ["unavailable"])
    (request,) = agent.heard("shards/1/complete")
    assert (request.body, request.query) == (b"last", {"token": "11"})
    assert agent.heard("shards/1/release") == []


def test_a_thread_that_stop_joins_can_fail_its_shard_and_the_next_attempt_starts(agent, work):
    threads = []

    def start(shard):
        threads.append(threading.Thread(target=lambda: shard.stopping.wait() and shard.fail("né")))
        threads[-1].start()

    calls = work(start=start, stop=lambda shard: threads.pop().join())
    agent.assign(ONE)
    wait_for(lambda: calls)
    agent.assign(ONE | {"token": 21})

    wait_for(lambda: calls == ["start 1", "stop 1", "start 1"])
    assert [it.body.decode() for it in agent.heard("shards/1/fail")] == ["né"]


def test_a_refused_completion_leaves_the_shard_running(agent, work):
    agent.refuse("shards/1/complete", 403, "forbidden")
    shards = []
    work(start=shards.append)
    agent.assign(ONE)
    wait_for(lambda: shards)
    with pytest.raises(ec.Refused):
        shards[0].complete()
    assert not shards[0].stopping.is_set()


def test_a_start_that_raises_is_logged_and_tried_again(agent, work, caplog):
    calls = work(start=lambda shard: 1 / (len(calls) - 1))
    agent.assign(ONE)
    wait_for(lambda: agent.heard("shards/1/ready"))
    assert calls == ["start 1", "start 1"]
    assert "ZeroDivisionError" in caplog.text


def test_what_an_earlier_process_left_revoked_is_released_without_a_start(agent, work):
    calls = work()
    agent.assign(ONE | REVOKED)
    wait_for(lambda: agent.heard("shards/1/release"))
    assert (calls, agent.heard("shards/1/confirm")) == ([], [])


def test_a_silent_agent_has_the_work_stopped_and_gets_the_checkpoint_when_it_wakes(agent, work):
    calls = work(stop=lambda shard: b"7")
    agent.assign(ONE)
    wait_for(lambda: calls)
    agent.assign(ONE | {"remainingMilliseconds": 500})
    wait_for(lambda: agent.heard("assignment")[-1].query.get("after") == str(agent.version))
    agent.awake.clear()
    wait_for(lambda: "stop 1" in calls)
    agent.assign(ONE)
    agent.awake.set()
    wait_for(lambda: calls[:3] == ["start 1", "stop 1", "start 1"])
    assert agent.heard("shards/1/release")[0].body == b"7"


def test_a_start_without_its_stop_is_refused():
    with pytest.raises(TypeError, match="together"):
        ec.Worker(start=print)
