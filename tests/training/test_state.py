"""`ec.State` under `local`, where killing an agent is the loss of a pod."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness.processes import BINARY
from local.harness import manifest
from training.history import PATIENCE, PYTHONPATH
from waiting import wait_for

NEVER = 3600


def template(python, *arguments, **variables):
    variables |= {"PYTHONPATH": PYTHONPATH, "OMP_NUM_THREADS": "1"}
    command = [python, Path(__file__).with_name("kept.py"), *arguments]
    (container,) = manifest(map(str, command))["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    return {"spec": {"containers": [container]}}


@pytest.fixture
def train(start, python, tmp_path):
    def train(*arguments, cues, replicas=2, **process):
        for cue in cues:
            (tmp_path / cue).touch()
        # A rank that waited out this grace would fail the test.
        process |= {"mode": "PerRank", "stopGraceSeconds": 2 * PATIENCE, "failureGraceSeconds": 0}
        spec = {"process": process, "tolerance": {"maxConsecutiveFailures": 20}}
        return start(manifest(replicas=replicas, template=template(python, *arguments), **spec))

    return train


def waiting(run, step, size):
    def find():
        found = {it.rank: it for it in run.notes("waiting") if it.step == str(step)}
        return len(found) == size and [found[str(rank)] for rank in range(size)]

    return wait_for(find, PATIENCE)


def starts(run):
    """The size and the step at which each epoch began."""
    found = {(it.epoch, int(it.size), int(it.step)): None for it in run.notes("start")}
    return [(size, step) for _, size, step in found]


def status(run):
    command = [BINARY, "status", "demo", "--local", "-o", "json"]
    return json.loads(subprocess.check_output(command, cwd=run.directory))["status"]


def assert_ends_as_if_undisturbed(run):
    assert run.process.wait(PATIENCE) == 0
    assert max(float(it.error) for it in run.notes("done")) < 1e-5


def test_ddp_needs_no_disk_for_a_kill_or_a_new_template(train, python):
    job = ["ddp", 9, NEVER, None]
    run = train(*job, cues=["kill-backward-4-0", "wait-6"])
    old = waiting(run, 6, size=2)
    run.edit(template=template(python, *job, NEW="1"))

    assert_ends_as_if_undisturbed(run)
    assert not {it.agent for it in old} & {it.agent for it in run.notes("done")}
    assert starts(run) == [(2, 0), (2, 3), (2, 6)]
    assert max(int(it.held) for it in run.notes("start")) == 1


@pytest.mark.long
@pytest.mark.parametrize("directory", [None, "checkpoints"])
def test_ddp_loses_no_step_to_a_kill_at_any_moment_or_to_a_planned_change(train, python, directory):
    kills = ["kill-backward-4-0", "kill-optimizer-7-1"]
    run = train("ddp", 20, NEVER, directory, cues=[*kills, "wait-5", "wait-10", "wait-13"])
    waiting(run, 5, size=2)
    run.touch("kill-restore-0-1")
    (run.directory / "wait-5").unlink()

    evicted, _ = waiting(run, 10, size=2)
    os.kill(int(evicted.agent), signal.SIGTERM)
    old = waiting(run, 13, size=2)
    run.edit(template=template(python, "ddp", 20, NEVER, directory, NEW="1"))

    assert_ends_as_if_undisturbed(run)
    assert not list(run.directory.glob("kill-*"))
    assert not {it.agent for it in old} & {it.agent for it in run.notes("done")}
    finished = {(int(it.step), it.epoch) for it in run.notes("step")}
    assert sorted(step for step, _ in finished) == list(range(1, 21))
    assert max(int(it.held) for it in run.notes("start")) == 1
    if directory:
        assert sorted(os.listdir(run.directory / directory)) == ["step-13", "step-20"]


class Epochs:
    """Follows a sharded job from one restart to the next."""

    def __init__(self, run, size):
        self.run, self.ranks = run, []
        self.next(size)

    def next(self, size):
        """Waits for a later epoch of this size to commit. Returns how many steps were lost."""
        after = int(self.ranks[0].epoch) if self.ranks else 0

        def find():
            notes = [it for it in self.run.notes("start") if int(it.epoch) > after]
            ranks = [it for it in notes if it.epoch == notes[-1].epoch]
            is_safe = len(ranks) == size and self.copied(ranks) > int(ranks[0].step)
            return is_safe and (sorted(ranks, key=lambda it: it.rank), notes)

        ranks, starts = wait_for(find, PATIENCE)
        assert not self.ranks or int(ranks[0].step) >= self.copied()
        self.ranks = ranks
        steps = self.run.notes("step")
        return sum(
            max((int(it.step) for it in steps if int(it.epoch) < epoch), default=0) - began
            for epoch, began in {(int(it.epoch), int(it.step)) for it in starts}
        )

    def copied(self, ranks=None):
        """The last step that each of their pods has had copied."""
        notes = self.run.notes("copied")
        steps = [
            {int(it.step) for it in notes if it.pid == rank.pid} for rank in ranks or self.ranks
        ]
        return max(set.intersection(*steps), default=0)


def test_fsdp_needs_no_disk_for_a_new_template_or_a_kill_during_a_commit(train, python):
    job = ["fsdp", 10**6, 1, None]
    run = train(*job, cues=["slow-0"])
    epochs = Epochs(run, size=2)
    old = {it.agent for it in epochs.ranks}
    run.edit(template=template(python, *job, NEW="1"))
    assert epochs.next(size=2) == 0
    assert not old & {it.agent for it in epochs.ranks}

    run.touch("finish")
    run.touch("kill-written-next-0")
    assert_ends_as_if_undisturbed(run)
    assert starts(run)[2:] == [(2, epochs.copied())]


@pytest.mark.long
def test_fsdp_needs_no_disk_for_a_resize_an_eviction_or_a_kill_right_after_one(train, python):
    job = ["fsdp", 10**6, 1, None]
    run = train(*job, cues=["slow-0"])
    epochs = Epochs(run, size=2)
    run.edit(replicas=3)
    assert epochs.next(size=3) == 0
    run.edit(replicas=2)
    assert epochs.next(size=2) == 0
    os.kill(int(epochs.ranks[0].agent), signal.SIGTERM)
    assert epochs.next(size=2) == 0

    run.touch("kill-restore-0-0")
    run.touch("kill-copied-next-1")
    epochs.next(size=2)
    run.touch("kill-start-0-0")
    run.edit(template=template(python, *job, NEW="1"))
    epochs.next(size=2)

    run.touch("finish")
    os.kill(int(epochs.ranks[1].agent), signal.SIGKILL)
    assert_ends_as_if_undisturbed(run)
    assert not list(run.directory.glob("kill-*"))
    # Three saves of three ranks, at the very most.
    assert max(int(it.held) for it in run.notes("start")) <= 9


@pytest.mark.long
def test_fsdp_loses_nothing_to_a_resize_and_resumes_from_disk_when_every_pod_dies(train):
    run = train("fsdp", 10**6, 1, cues=["slow-0"])
    wait_for(lambda: run.notes("step"), PATIENCE)
    run.edit(replicas=3)
    wait_for(lambda: len(run.notes("start")) == 5, PATIENCE)
    resized_at = max(int(it.step) for it in run.notes("step") if it.size == "2")

    def newest():
        return max(int(it.name[5:]) for it in run.directory.glob("checkpoints/step-*"))

    wait_for(lambda: newest() > resized_at, PATIENCE)
    saved = newest()
    run.touch("finish")
    for rank in run.notes("start")[2:]:
        os.kill(int(rank.agent), signal.SIGKILL)
    run.edit(replicas=2)

    assert_ends_as_if_undisturbed(run)
    assert starts(run)[:2] == [(2, 0), (3, resized_at)]
    assert starts(run)[2][1] >= saved


def test_a_slow_rank_and_a_hung_one_are_named_and_its_blocked_peers_lose_no_step(train):
    run = train("ddp", 10**6, NEVER, cues=["slow-1"], replicas=3, progressTimeoutSeconds=10)
    wait_for(lambda: len(run.notes("start")) == 3, PATIENCE)

    slowest = wait_for(lambda: status(run).get("progress", {}).get("slowest"))
    assert slowest == {"rank": 1, "worker": "demo-1"}

    run.touch("finish")
    run.touch("hang-backward-next-2")
    failure = run.state(lambda it: it["failures"]["total"])["failures"]["last"]
    assert (failure["worker"], failure["reason"]) == ("demo-2", "ProgressStalled")
    assert "the others wait for rank 2" in failure["message"]

    assert_ends_as_if_undisturbed(run)
    first_epoch = [int(it.step) for it in run.notes("step") if it.epoch == run.notes()[0].epoch]
    assert starts(run) == [(3, 0), (3, max(first_epoch))]
    stuck_in = re.findall(r'kept.py", line \d+ in (hang|learn)\n', run.output())
    assert sorted(stuck_in) == ["hang", "learn", "learn", "learn"]
