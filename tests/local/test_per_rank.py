"""The agent in mode PerRank, and the exit codes of `local`."""

import os
import signal

import pytest
from local.application import Application
from local.harness import manifest
from waiting import PATIENCE


def per_rank(per_worker=1, replicas=2, **spec):
    process = {"mode": "PerRank", "perWorker": per_worker, "stopGraceSeconds": PATIENCE * 2}
    return manifest(process=process, replicas=replicas, **spec)


def test_each_process_gets_torchruns_variables_and_the_job_succeeds_when_all_exit_0(start):
    run = start(per_rank(per_worker=2), 'env >"env-$RANK"')

    assert run.exit_code() == 0
    assert "all the work has finished" in run.output()
    assert len(list(run.directory.glob("env-*"))) == 4
    ports, error_files = set(), set()
    for rank in range(4):
        lines = (run.directory / f"env-{rank}").read_text().splitlines()
        found = dict(line.split("=", 1) for line in lines)
        expected = {
            "RANK ROLE_RANK": rank,
            "WORLD_SIZE ROLE_WORLD_SIZE": 4,
            "LOCAL_RANK": rank % 2,
            "LOCAL_WORLD_SIZE GROUP_WORLD_SIZE PET_NNODES": 2,
            "GROUP_RANK PET_NODE_RANK": rank // 2,
            "ROLE_NAME": "default",
            "MASTER_ADDR PET_MASTER_ADDR": "127.0.0.1",
            "TORCHELASTIC_RUN_ID EC_CLUSTER": "demo",
            "TORCHELASTIC_RESTART_COUNT": 0,
            "TORCHELASTIC_USE_AGENT_STORE": False,
            "TORCH_NCCL_ASYNC_ERROR_HANDLING OMP_NUM_THREADS EC_EPOCH": 1,
        }
        expected = {name: str(value) for names, value in expected.items() for name in names.split()}
        assert {name: found.get(name) for name in expected} == expected
        ports |= {found["MASTER_PORT"], found["PET_MASTER_PORT"]}
        error_files.add(found["TORCHELASTIC_ERROR_FILE"])
    assert (len(ports), len(error_files)) == (1, 4)


@pytest.mark.parametrize(
    ("code", "headline"), [(0, "Succeeded: all the work has finished"), (7, "Failed: ")]
)
def test_a_run_says_how_it_ended_however_soon_it_exits(start, code, headline):
    run = start(per_rank(replicas=1, tolerance={"maxConsecutiveFailures": 1}), f"exit {code}")

    assert run.exit_code() == bool(code)
    assert run.output().count(f"| {headline}") == 1


def test_an_epoch_starts_only_when_every_process_of_the_last_has_ended(start):
    script = """
    trap '[ "$RANK" = 0 ] || await go; note stop; exit 1' TERM
    note start "size=$WORLD_SIZE port=$MASTER_PORT"
    idle
    """
    run = start(per_rank(), script)
    old = run.wait_for_notes("start", 2)

    run.edit(replicas=3)
    run.wait_for_notes("stop")
    run.wait_for_output("waiting for the last epoch's processes to end")
    run.touch("go")

    new = run.wait_for_notes("start", 5)[2:]
    assert run.events() == ["start"] * 2 + ["stop"] * 2 + ["start"] * 3
    assert {(it.epoch, it.size, it.rank) for it in new} == {("2", "3", rank) for rank in "012"}
    assert {(it.worker, it.rank) for it in old} < {(it.worker, it.rank) for it in new}
    assert old[0].port != new[0].port
    assert run.state()["failures"]["total"] == 0


def test_a_crash_that_drags_its_peers_down_is_charged_once_to_the_first(start):
    script = """
    trap 'exit 1' TERM
    note start
    [ "$RANK.$EC_EPOCH" = 2.1 ] || idle
    await crash
    kill -KILL $$
    """
    run = start(per_rank(replicas=3), script)
    (culprit,) = (note for note in run.wait_for_notes("start", 3) if note.rank == "2")

    run.touch("crash")

    assert {note.epoch for note in run.wait_for_notes("start", 6)[3:]} == {"2"}
    failures = run.state()["failures"]
    assert failures["total"] == 1
    assert (failures["last"]["worker"], failures["last"]["exitCode"]) == (culprit.worker, 137)


def test_the_job_fails_at_the_limit_and_the_next_run_tries_it_again(start):
    cluster = per_rank(tolerance={"maxConsecutiveFailures": 3})
    run = start(cluster, '[ "$RANK" = 1 ] || idle; note crash; exit 3')

    assert run.exit_code() == 1
    assert "the cluster has failed: 3 failures in a row" in run.output()
    assert [note.epoch for note in run.notes("crash")] == ["1", "2", "3"]
    assert run.survivors() == []

    assert start(cluster, "true").exit_code() == 0


def test_a_fatal_exit_code_fails_the_job_at_once(start):
    cluster = per_rank(tolerance={"fatalExitCodes": [42]})
    run = start(cluster, '[ "$RANK" = 1 ] || idle; note crash; exit 42')

    assert run.exit_code() == 1
    assert "the cluster has failed: a fatal exit code" in run.output()
    assert len(run.notes("crash")) == 1


def test_the_first_ranks_follow_the_workers_indexes_which_the_template_can_use(start):
    command = ["sh", "work.sh", "$(EC_WORKER_INDEX)"]
    run = start(per_rank(replicas=3, command=command), "note start index=$EC_WORKER_INDEX word=$1")

    assert run.exit_code() == 0
    found = sorted((it.worker, it.index, it.word, it.rank) for it in run.notes())
    assert found == [(f"demo-{index}", index, index, index) for index in "012"]


def test_a_job_that_is_active_past_its_deadline_is_stopped_and_fails(start):
    run = start(per_rank(activeDeadlineSeconds=2), "idle")

    assert run.exit_code() == 1
    assert "the cluster has failed: it has been active for activeDeadlineSeconds" in run.output()
    assert run.survivors() == []


def test_a_rank_that_outlasts_the_others_is_named_and_then_fails_for_it(start):
    run = start(per_rank(), '[ "$RANK" = 0 ] || idle')
    run.wait_for_output("some ranks have finished, and demo-1 is still running")

    run.edit(tolerance={"finishTimeoutSeconds": 1, "maxFailures": 1})

    assert run.exit_code() == 1
    assert "which is maxFailures; the last: demo-1: it did not finish in time" in run.output()


def test_a_rank_that_asks_has_time_to_save_after_a_failure_and_finds_that_again(start):
    script = """
    trap 'sleep 1; echo "$EC_EPOCH" >"$EC_STATE_DIR/saved"; exit 143' TERM
    note start "url=$EC_AGENT_URL" "found=$(cat "$EC_STATE_DIR/saved" 2>/dev/null)"
    idle
    """
    run = start(manifest(replicas=3, process={"mode": "PerRank", "failureGraceSeconds": 0}), script)
    asking, silent, failing = run.wait_for_notes("start", 3)
    assert Application(asking).call("POST", "stop-grace") == (204, b"")

    os.kill(int(failing.pid), signal.SIGKILL)

    found = {it.worker: it.found for it in run.wait_for_notes("start", 6)[3:]}
    assert found == {asking.worker: "1", silent.worker: "", failing.worker: ""}
