"""ElasticTrainer with the real transformers: under `local`, and beside a plain Trainer."""

import json
import os
import signal
import subprocess

import pytest
from harness.processes import ROOT
from local.harness import manifest
from training.history import PATIENCE, PYTHONPATH
from waiting import wait_for

SCRIPT = str(ROOT / "tests/training/trainer_job.py")
ENVIRONMENT = {"PYTHONPATH": PYTHONPATH, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def python(trainer_python):
    return trainer_python


@pytest.fixture(scope="module")
def alone(python, tmp_path_factory):
    """The results of every run that needs no peer. One process makes them, as imports are slow."""
    directory = tmp_path_factory.mktemp("alone")
    command = [python, SCRIPT, "alone"]
    subprocess.run(command, cwd=directory, env=os.environ | ENVIRONMENT, check=True)
    return json.loads((directory / "results").read_text())


def assert_same(actual, expected):
    assert actual["rates"] == expected["rates"]
    assert actual["losses"] == pytest.approx(expected["losses"], abs=1e-4)
    assert actual["weights"] == pytest.approx(expected["weights"], abs=1e-5)


def test_a_resize_and_a_kill_during_a_save_change_nothing(start, python, alone, tmp_path):
    process = {"mode": "PerRank", "stopGraceSeconds": PATIENCE}
    cluster = manifest([python, SCRIPT, "rank"], replicas=2, process=process)
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": name, "value": value} for name, value in ENVIRONMENT.items()]
    run = start(cluster)
    wait_for(lambda: run.notes("waiting"), PATIENCE)
    run.state(lambda state: {worker.get("step") for worker in state["workers"]} == {5})

    run.edit(replicas=3)
    (saver,) = wait_for(lambda: run.notes("saving"), PATIENCE)
    assert run.state()["failures"]["total"] == 0
    assert (tmp_path / "run/checkpoint-12/model.safetensors").exists()
    run.touch("killed")
    os.kill(int(saver.pid), signal.SIGKILL)

    assert run.process.wait(PATIENCE) == 0
    steps = [(int(it.size), int(it.step)) for it in run.notes("step") if it.rank == "0"]
    # The resize repeats no step, and the kill those since the checkpoint at 8.
    at_three = [*range(6, 13), *range(9, 19)]
    assert steps == [(2, step) for step in range(1, 6)] + [(3, step) for step in at_three]
    # Between steps all ranks draw alike, which Trainer's evaluation relies on.
    assert len({(it.step, it.drawn) for it in run.notes("step")}) == 18
    assert [it.step for it in run.notes("returned")] == ["18"] * 3
    assert os.listdir(tmp_path / "run") == ["checkpoint-18"]
    results = json.loads((tmp_path / "results").read_text())
    assert_same(results["language"], alone["undisturbed"])
    assert_same(results["regression"], alone["plain regression"])
    assert "rank 1 does not see what rank 0 writes" in results["unshared"]


def test_it_trains_as_a_plain_trainer_does_in_one_process(alone):
    assert len(alone["plain"]["rates"]) == 18
    assert_same(alone["without dropout"], alone["plain"])


def test_it_goes_on_from_a_plain_trainers_checkpoint_when_given_its_path(alone):
    assert_same(alone["taken over"], alone["plain regression"])


@pytest.mark.parametrize(("name", "steps"), [("ended", 9), ("ended early", 3)])
def test_a_run_that_has_ended_takes_no_further_step_when_started_again(alone, name, steps):
    first, second = alone[name]
    assert len(first["rates"]) == steps
    assert second == first


def test_the_last_step_is_saved_whatever_the_strategy(alone):
    assert alone["ended saved"] == ["checkpoint-9"]


def test_what_cannot_be_kept_the_same_is_refused_with_its_cause(alone):
    for cause, message in alone["refusals"].items():
        assert cause in str(message)
