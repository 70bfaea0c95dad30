"""`ec.State` with CUDA and NCCL, under `local`, where killing an agent is the loss of a pod."""

import os
import signal

import pytest
from gpu.jobs import PATIENCE, job
from waiting import wait_for

NEVER = 3600


@pytest.fixture
def train(start, python, tmp_path):
    def train(*arguments, cues, **options):
        for cue in cues:
            (tmp_path / cue).touch()
        return start(job(python, "kept_on_gpu.py", *arguments, **options))

    return train


def notes(run, event, count, **fields):
    def find():
        found = [it for it in run.notes(event) if fields.items() <= vars(it).items()]
        return len(found) >= count and found

    return wait_for(find, PATIENCE)


def assert_ends_as_if_undisturbed(run):
    assert run.process.wait(PATIENCE) == 0
    assert max(float(it.error) for it in run.notes("done")) < 1e-5


def assert_took_each_step_once(run):
    steps = sorted(step for step, _ in {(int(it.step), it.epoch) for it in run.notes("step")})
    assert steps == list(range(1, steps[-1] + 1))


@pytest.mark.parametrize(
    "cue",
    [
        "kill-backward-4-0",
        "kill-backward-4-1",
        "kill-optimizer-4-0",
        "kill-optimizer-4-1",
        "fail-backward-4-1",
    ],
)
def test_ddp_loses_no_step_to_a_failure(train, cue):
    run = train("ddp", 8, NEVER, cues=[cue])

    assert_ends_as_if_undisturbed(run)
    assert_took_each_step_once(run)
    assert {it.step for it in run.notes("start")} in ({"0", "3"}, {"0", "4"})


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_saves_from_behind_a_stuck_all_reduce_and_the_hung_one_is_named(train, rank):
    run = train(
        "ddp", 8, NEVER, cues=[f"hang-backward-4-{rank}", "wait-6"], progressTimeoutSeconds=10
    )
    notes(run, "step", 2, step="3")
    failure = run.state(lambda it: it["failures"]["total"])["failures"]["last"]
    (run.directory / "wait-6").unlink()

    assert f"the others wait for rank {rank}" in failure["message"]
    assert_ends_as_if_undisturbed(run)
    assert_took_each_step_once(run)


@pytest.mark.parametrize("handling", ["1", "3"])
def test_the_gradients_of_an_all_reduce_that_timed_out_are_never_applied(train, handling):
    variables = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": handling, "TIMEOUT": "15"}
    variables["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "500"
    run = train("ddp", 8, NEVER, cues=["hang-backward-4-1"], variables=variables)

    assert_ends_as_if_undisturbed(run)
    assert_took_each_step_once(run)


def test_ddp_loses_no_step_to_a_resize_or_an_eviction(train):
    run = train("ddp", 10**6, 1, cues=["slow"])
    notes(run, "step", 2, step="3")
    run.edit(replicas=3)
    evicted = notes(run, "step", 9, size="3")[0]
    run.touch("finish")
    os.kill(int(evicted.agent), signal.SIGTERM)

    assert_ends_as_if_undisturbed(run)
    assert_took_each_step_once(run)
    assert evicted.agent not in {it.agent for it in run.notes("done")}


def test_fsdp_loses_nothing_to_a_resize_and_goes_on_from_a_save_after_a_kill(train):
    run = train("fsdp", 10**6, 1, cues=["slow"])
    notes(run, "step", 2, step="3")
    run.edit(replicas=3)
    killed = notes(run, "step", 3 * 20, size="3")[0]
    assert_took_each_step_once(run)
    run.touch("finish")
    os.kill(int(killed.agent), signal.SIGKILL)

    assert_ends_as_if_undisturbed(run)
    assert int(run.notes("start")[-1].step) > int(killed.step)
