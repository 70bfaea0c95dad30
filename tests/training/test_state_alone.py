"""`ec.State` with no agent: as plain `python`, and as ranks that have torchrun's variables."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from training.history import PYTHONPATH

STOPPED, KILLED = 143, -signal.SIGKILL


@pytest.fixture(scope="module")
def forking(python):
    command = [python, "-u", Path(__file__).with_name("forking.py")]
    environment = os.environ | {"PYTHONPATH": PYTHONPATH, "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def run(forking, tmp_path):
    """Runs code among kept.py's names, to its end. `pods` has a state directory for each rank."""

    def run(code, *cues, size=None, pods=""):
        for name in ["journal", "output", *cues]:
            (tmp_path / name).write_text("")
        with socket.create_server(("127.0.0.1", 0)) as free:
            master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
        ranks = [master | {"RANK": str(it), "WORLD_SIZE": str(size)} for it in range(size or 0)]
        for variables, pod in zip(ranks, pods, strict=False):
            (tmp_path / pod).mkdir(exist_ok=True)
            variables["EC_STATE_DIR"] = str(tmp_path / pod)
        print(json.dumps([str(tmp_path), code, ranks or [{}]]), file=forking.stdin, flush=True)
        codes = json.loads(forking.stdout.readline())
        for cue in [*tmp_path.glob("wait-*"), *tmp_path.glob("save-*")]:
            cue.unlink()
        print(output := (tmp_path / "output").read_text())

        notes = [line.split() for line in (tmp_path / "journal").read_text().splitlines()]
        began = {int(it[1].removeprefix("step=")) for it in notes if it[0] == "start"}
        errors = [float(it[1].removeprefix("error=")) for it in notes if it[0] == "done"]
        is_right = len(errors) == len(codes) and max(errors) < 1e-5
        steps = [int(it[1].removeprefix("step=")) for it in notes if it[0] == "step"]
        reached = max(steps, default=0)
        return SimpleNamespace(
            codes=codes, output=output, began=began, reached=reached, is_right=is_right
        )

    return run


@pytest.fixture
def inherit(tmp_path):
    """Gives an heir the files that it lacks, from a pod that left or from a lost one's copy."""

    def inherit(heir, source):
        for file in (tmp_path / source).glob("*/**/*"):
            target = tmp_path / heir / file.relative_to(tmp_path / source)
            if file.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, target)

    return inherit


def held(pod):
    """The step of each file in a pod's directory."""
    files = [it.relative_to(pod) for it in pod.glob("*/**/*") if it.is_file()]
    return sorted(int(re.search(r"(?:step|draft)-(\d+)", str(it))[1]) for it in files)


def test_one_process_saves_on_sigterm_and_on_an_exception_and_never_inside_an_update(run):
    job = "train('ddp', 12, 3600)"
    assert run(job, "term-backward-3-0", "wait-3").codes == [STOPPED]
    after_sigterm = run(job, "fail-backward-5-0")
    after_exception = run(job, "term-optimizer-7-0", "wait-7")
    after_sigterm_in_update = run(job, "fail-optimizer-9-0")
    last = run(job)

    # On a busy machine, the step that had the signal may end before the save begins.
    assert after_sigterm.began in ({2}, {3})
    assert (after_exception.began, after_sigterm_in_update.began) == ({4}, {7})
    assert (last.began, last.is_right) == ({7}, True)


def test_survivors_write_to_disk_where_there_is_no_state_directory(run):
    assert run("train('ddp', 8, 3600)", "kill-backward-5-0", size=3).codes == [KILLED, 1, 1]
    alone = run("train('ddp', 8, 3600)")
    assert (alone.began, alone.is_right) == ({4}, True)


def test_a_kill_in_the_optimizers_step_and_another_in_the_restore_lose_no_step(run):
    job = "train('ddp', 8, 3600, None)"
    assert run(job, "kill-optimizer-5-0", size=2, pods="ab").codes == [KILLED, 1]
    assert run(job, "kill-restore-0-0", size=2, pods="cb").codes[0] == KILLED
    last = run(job, size=2, pods="db")
    assert (last.began, last.is_right) == ({5}, True)


def test_sigterm_saves_a_rank_that_waits_for_a_silent_peer(run):
    code = """
import kept, re
def kill():
    peer = re.search("rank=0 .* pid=([0-9]+)", Path("journal").read_text())[1]
    while "step step=4 rank=0" not in Path("journal").read_text():
        time.sleep(0.02)
    time.sleep(0.2)
    os.kill(int(peer), signal.SIGTERM)
    while os.path.exists(f"/proc/{peer}"):
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGKILL)
kept.kill = kill
train('ddp', 8, 3600, None)
"""
    assert run(code, "kill-backward-5-1", size=2, pods="ab").codes == [STOPPED, KILLED]
    last = run("train('ddp', 8, 3600, None)", size=2, pods="ca")
    assert (last.began, last.is_right) == ({4}, True)


def test_with_no_directory_the_newest_pod_wins_and_a_damaged_one_is_passed_over(run, tmp_path):
    for steps, pods in [(3, "ab"), (6, "bc"), (9, "cd")]:
        run(f"train('ddp', {steps}, 3600, None)", size=2, pods=pods)
    (newest,) = tmp_path.glob("c/*/step-9/*")
    os.truncate(newest, 100)

    last = run("train('ddp', 12, 3600, None)", size=3, pods="acb")
    assert (last.began, last.is_right) == ({6}, True)
    assert "damaged" in last.output


def test_pods_that_came_to_one_step_by_different_ways_all_get_one_state(run):
    run("train('ddp', 3, 3600, None)", size=2, pods="ab")
    run("Noise.draw = lambda _: torch.ones(4); train('ddp', 3, 3600, None)", size=1, pods="c")
    last = run("train('ddp', 6, 3600, None)", size=3, pods="cab")
    assert (last.began, last.is_right) == ({3}, True)


def test_a_pod_keeps_only_the_newest_whole_step_of_those_it_inherits(run, inherit, tmp_path):
    for steps, pod in [(3, "a"), (6, "b"), (9, "c")]:
        run(f"train('ddp', {steps}, 3600, None)", size=1, pods=pod)
    (newest,) = tmp_path.glob("c/*/step-9")
    shutil.copytree(newest, newest.with_name(f".draft-20-{'0' * 32}"))
    newest.with_name("step-12").mkdir()
    (tmp_path / "c").rename(tmp_path / "heir")
    os.truncate(next(tmp_path.glob("heir/*/step-9/*")), 100)
    inherit("heir", "a")
    inherit("heir", "b")

    assert run(
        "train('ddp', 12, 3600, None)", "kill-backward-7-0", size=1, pods=["heir"]
    ).began == {6}
    assert held(tmp_path / "heir") == [6]


SHARDED = "train('fsdp', 40, 3600, None)"


def test_sharded_state_follows_its_pods_to_any_size(run, inherit, tmp_path):
    three = run(SHARDED, "term-between-2-1", size=3, pods="abc")
    inherit("a", "b")
    inherit("a", "c")
    two = run(SHARDED, f"term-between-{three.reached + 1}-0", size=2, pods="da")
    # Hybrid, with a tensor that is sharded along another dimension, and two ranks in a pod.
    hybrid = "train('hsdp', 40, 3600, None)"
    four = run(hybrid, f"term-between-{two.reached + 1}-3", size=4, pods="aaed")
    inherit("e", "a")
    inherit("e", "d")
    one = run(SHARDED, "save-40", size=1, pods="e")

    assert three.codes + two.codes + four.codes == [STOPPED] * 9
    assert [two.began, four.began, one.began] == [{it.reached} for it in (three, two, four)]
    assert one.is_right
    assert held(tmp_path / "e") == [40]


@pytest.mark.parametrize(
    ("moment", "step"),
    [
        ("written", 2),
        ("dropped", 4),
        pytest.param("write", 2, marks=pytest.mark.long),
        pytest.param("copied", 4, marks=pytest.mark.long),
    ],
)
def test_a_pod_that_is_lost_during_a_commit_leaves_a_whole_save(run, inherit, moment, step):
    job = "train('fsdp', 6, 3600, None)"
    killed = run(job, "save-2", "save-4", f"kill-{moment}-4-1", size=2, pods="ab")
    inherit("a", "b-copy")
    last = run(job, size=2, pods="ca")
    assert (killed.codes[1], last.began, last.is_right) == (KILLED, {step}, True)


def test_what_a_pod_inherits_is_copied_before_any_step(run, inherit):
    job = "train('fsdp', 6, 3600, None)"
    run(job, "save-2", "kill-backward-4-1", size=2, pods="ab")
    inherit("a", "b-copy")
    assert run(job, "kill-copied-0-0", size=2, pods="ac").codes[0] == KILLED
    inherit("c", "a-copy")
    last = run(job, size=1, pods="c")
    assert (last.began, last.is_right) == ({2}, True)


def test_the_last_copied_save_stays_for_as_long_as_a_pod_has_no_copy(run, inherit, tmp_path):
    run("train('fsdp', 2, 3600, None)", "save-2", size=2, pods="ab")
    job = "train('fsdp', 6, 3600, None)"
    uncopied = run(job, "b-refused", "save-3", "save-4", "save-5", size=2, pods="ab")
    assert uncopied.output.count("has no new copy") == 1
    assert held(tmp_path / "a") == [2, 5]

    inherit("a", "b-copy")
    last = run(job, size=1, pods="a")
    assert (last.began, last.is_right) == ({2}, True)
    assert "only 1 of 2 ranks for step 5, so training goes on from step 2" in last.output


def test_pieces_of_two_runs_are_not_mixed_and_the_loss_is_reported(run, inherit, tmp_path):
    job = "train('fsdp', 3, 3600, None)"
    run(job, "save-2", size=2, pods="ab")
    run(job, "save-2", size=2, pods="cd")
    last = run(job, "save-3", size=2, pods="ad")
    assert (last.began, last.is_right) == ({0}, True)
    assert "THE TRAINING STATE IS LOST" in last.output
    assert held(tmp_path / "a") == [3]

    os.truncate(next(tmp_path.glob("d/*/step-3-*")), 100)
    damaged = run(job, size=2, pods="ad")
    assert (damaged.began, "damaged" in damaged.output) == ({0}, True)


def test_sharded_state_comes_from_the_newer_of_the_pods_and_the_disk(run, tmp_path):
    job = "train('fsdp', 40, 3600)"
    first = run(job, "term-between-1-0", size=2, pods="ab")
    (older,) = tmp_path.glob("checkpoints/step-*")
    second = run(job, f"term-between-{first.reached + 1}-0", size=2, pods="ab")
    shutil.rmtree(older.with_name(f"step-{second.reached}"))
    from_pods = run(f"train('fsdp', {second.reached + 1}, 3600)", size=2, pods="ba")
    from_disk = run(f"train('fsdp', {second.reached + 2}, 3600)", size=2, pods="ab")
    assert (from_pods.began, from_disk.began) == ({second.reached}, {second.reached + 1})
    assert from_disk.is_right


def test_a_full_state_directory_fails_only_a_job_that_has_no_other(run):
    code = """
def full(*_, **__):
    raise RuntimeError("no space left")
save = torch.save
torch.save = lambda it, to: (full if "rank-1-" in str(to) else save)(it, to)
train('fsdp', 40, 1e-9, {!r})
"""
    alone, beside_a_disk = (run(code.format(it), size=2, pods="ab") for it in (None, "disk"))
    assert alone.codes == [1, 1]
    assert re.search("OSError: writing .*no space left", alone.output)
    assert beside_a_disk.is_right
    assert beside_a_disk.output.count("EC_STATE_DIR cannot be written") == 1


def test_pods_keep_their_state_from_a_script_that_cannot_load_it(run, tmp_path):
    run("train('fsdp', 2, 3600, None)", "save-2", size=1, pods="a")
    assert (
        "the pods hold sharded state" in run("train('ddp', 4, 60, None)", size=1, pods="a").output
    )
    wider = "linear = nn.Linear; nn.Linear = lambda a, b: linear(a, b + 1); "
    assert "was saved with the shape (7, 4)" in run(wider + SHARDED, size=1, pods="a").output
    assert held(tmp_path / "a") == [2]


def test_a_collective_after_the_update_costs_a_copy_and_no_step(run):
    job = "train('ddp-logging', 8, 3600)"
    first, last = run(job, "kill-optimizer-5-1", size=2), run(job, size=2)
    assert "the state is copied at each step" in first.output
    assert (last.began, last.is_right) == ({4}, True)


def test_a_kill_during_a_write_leaves_the_checkpoint_before_it(run, tmp_path):
    code = """
import torch.distributed.checkpoint as dcp
finish = dcp.FileSystemWriter.finish
def finish_only_once(*arguments, **options):
    dcp.FileSystemWriter.finish = lambda *_, **__: kill()
    finish(*arguments, **options)
dcp.FileSystemWriter.finish = finish_only_once
train('ddp', 10**6, 1e-9)
"""
    assert run(code).codes == [KILLED]
    assert len(list(tmp_path.glob("checkpoints/.draft-*"))) == 1
    last = run("train('ddp', 4, 3600)")
    assert (last.began, last.is_right) == ({1}, True)


def test_checkpoints_move_between_fsdp_and_ddp_and_open_with_pytorch_alone(run):
    stopped = run("train('fsdp', 12, 3600)", "term-between-1-1", size=3)
    replicated, sharded = run("train('ddp', 6, 3600)", size=2), run("train('fsdp', 9, 60)", size=2)
    assert (stopped.codes, replicated.began) == ([STOPPED] * 3, {stopped.reached})
    assert (sharded.began, sharded.is_right) == ({6}, True)

    code = """
loaded, plain = Job(), Job()
torch.distributed.checkpoint.load({"model": loaded.model}, checkpoint_id="checkpoints/step-9")
for _ in range(9):
    plain.learn()
    plain.sampler.advance()
torch.testing.assert_close(loaded.weights(), plain.weights())
"""
    assert run(code).codes == [0]


def test_a_damaged_checkpoint_is_named_and_the_one_before_still_works(run, tmp_path):
    run("train('ddp', 2, 3600)")
    run("train('ddp', 4, 3600)")
    os.truncate(next(tmp_path.glob("checkpoints/step-4/*.distcp")), 100)
    assert "step-4: " in run("train('ddp', 6, 3600)").output.splitlines()[-1]
    shutil.rmtree(tmp_path / "checkpoints/step-4")
    last = run("train('ddp', 6, 3600)")
    assert (last.began, last.is_right) == ({2}, True)


def test_a_write_that_fails_in_the_background_fails_the_job(run):
    code = """
import resource
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
state = ec.State("checkpoints", interval_seconds=1e-9, model=nn.Linear(100, 100))
state.restore()
while True:
    with state.step():
        time.sleep(0.01)
"""
    ended = run(code)
    assert ended.codes == [1]
    assert "OSError: writing " in ended.output


def test_a_forked_child_ends_on_sigterm_and_does_not_stop_the_rank(run):
    code = """
import multiprocessing
ec.State(None, model=nn.Linear(1, 1)).restore()
child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
child.start()
child.terminate()
child.join()
assert child.exitcode == -signal.SIGTERM
"""
    assert run(code).codes == [0]


GROUP = "dist.init_process_group('gloo'); "
OLD_AGENT = "os.environ['EC_AGENT_URL_FILE'] = 'absent'; "
STATE = "job = Job(); state = ec.State('checkpoints', **job.objects()); "


@pytest.mark.parametrize(
    ("size", "code", "message"),
    [
        (2, OLD_AGENT + "train('fsdp', 1, 60, None)", "since a pod has no EC_STATE_DIR"),
        (2, "train('fsdp', 1, 60, os.environ['RANK'])", "rank 1 does not see what rank 0 writes"),
        (2, STATE + "state.restore()", "call init_process_group() before restore()"),
        (2, GROUP + "ec.State(None, m=nn.Linear(1, 1 + dist.get_rank())).restore()", "different"),
        (None, STATE + "state.step().__enter__()", "call restore() before step()"),
        (None, STATE + "state.restore(); job.learn()", "must step inside `with state.step()`"),
        (None, STATE + "state.restore(); state.restore()", "only once"),
    ],
)
def test_what_cannot_work_is_refused(run, size, code, message):
    ended = run(code, size=size)
    assert set(ended.codes) == {1}
    assert message in ended.output
