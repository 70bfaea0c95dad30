"""EC_STATE_DIR under PerRank: versions, their copies, and who inherits them."""

import json
import os
import signal
from pathlib import Path

import pytest
from local.harness import call, manifest
from waiting import wait_for

SCRIPT = """
cd "$EC_STATE_DIR"; files=$(find . ! -type d | sort | cut -c3- | paste -sd,); cd "$OLDPWD"
trap 'echo last >"$EC_STATE_DIR/last-$HOSTNAME"; exit 143' TERM
agent=$(cut -d' ' -f4 /proc/$PPID/stat)
note start "files=$files" "directory=$EC_STATE_DIR" "url=$EC_AGENT_URL" "agent=$agent"
idle
"""


@pytest.fixture
def job(start):
    def job(replicas=2, **process):
        process = {"mode": "PerRank"} | process
        run = start(manifest(replicas=replicas, process=process), SCRIPT)
        return run, ranks(run, epoch=1, count=replicas)

    return job


def ranks(run, epoch, count):
    def started():
        notes = [it for it in run.notes("start") if int(it.epoch) >= epoch]
        notes = [it for it in notes if it.epoch == notes[-1].epoch]
        return len(notes) == count and sorted(notes, key=lambda it: it.worker)

    return wait_for(started)


def write(rank, name, content=b"text"):
    path = Path(rank.directory, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def commit(rank):
    return call("POST", f"{rank.url}/state-directory/commit?wait=true")


def kill(run, rank):
    """Kills its pod, and waits for the next epoch's ranks."""
    os.kill(int(rank.agent), signal.SIGKILL)
    wait_for(lambda: [it for it in run.notes("start") if int(it.epoch) > int(rank.epoch)])


def copies(rank, content):
    """The pieces of versions in its pod that hold this."""
    pieces = Path(rank.directory).parent.glob("pieces/*")
    return [it for it in pieces if it.is_file() and it.read_bytes() == content]


def test_a_pod_that_leaves_hands_its_directory_to_one_that_stays(job):
    run, (stays, leaves) = job()
    write(stays, "both", b"its own"), write(leaves, "both", b"the other's")
    write(leaves, "deep/er/tool").chmod(0o751)
    Path(leaves.directory, "deep/link").symlink_to("../both")

    run.edit(replicas=1, minWorkers=1)

    (heir,) = ranks(run, epoch=2, count=1)
    assert heir.files == "both,deep/er/tool,deep/link,last-demo-0-1,last-demo-1-1"
    assert Path(heir.directory, "deep/link").read_bytes() == b"its own"
    assert Path(heir.directory, "deep/er/tool").stat().st_mode & 0o777 == 0o751
    run.settled(1)
    assert "StateLost" not in run.output()


def test_the_pods_of_a_new_template_inherit_from_all_of_the_old(job):
    run, _ = job(replicas=3)
    template = json.loads(run.file.read_text())["spec"]["template"]
    template["spec"]["containers"][0]["env"] = [{"name": "NEW", "value": "1"}]

    run.edit(template=template)

    files = {name for it in ranks(run, epoch=2, count=3) for name in it.files.split(",")}
    assert files - {""} == {f"last-demo-{index}-1" for index in range(3)}


def test_a_killed_pod_leaves_its_last_version_and_nothing_later(job):
    run, (heir, victim) = job()
    assert commit(victim) == (200, {"version": None, "copied": False})
    content = bytearray(os.urandom(3 << 20))
    write(victim, "data", content), write(victim, "gone")
    assert commit(victim) == (200, {"version": 1, "copied": True})
    content[1 << 20] ^= 1
    write(victim, "data", content), Path(victim.directory, "gone").unlink()
    assert commit(victim) == (200, {"version": 2, "copied": True})
    write(victim, "data", b"torn"), write(victim, "later")

    kill(run, victim)

    assert sorted(os.listdir(heir.directory)) == ["data", "last-demo-0-1"]
    assert Path(heir.directory, "data").read_bytes() == content


def test_a_lone_pod_says_that_its_version_has_no_copy_and_gives_one_to_a_newcomer(job):
    run, (first,) = job(replicas=1)
    write(first, "data")
    assert commit(first) == (200, {"version": 1, "copied": False})

    run.edit(replicas=2)

    _, second = ranks(run, epoch=2, count=2)
    wait_for(lambda: copies(second, b"text"))


def test_a_link_that_points_outside_is_refused_and_the_last_good_version_stays(job):
    run, (heir, victim) = job()
    write(victim, "data", b"good"), commit(victim)
    write(victim, "data", b"later"), Path(victim.directory, "out").symlink_to("../secret")

    status, problem = commit(victim)

    assert (status, problem["code"]) == (422, "state-refused")
    assert 'the link "out" points outside the directory' in problem["detail"]
    kill(run, victim)
    assert Path(heir.directory, "data").read_bytes() == b"good"


def test_a_version_or_a_copy_that_does_not_fit_is_refused_and_the_last_good_one_stays(job):
    run, (heir, victim) = job(state={"maxSize": "1Mi", "medium": "Memory"})
    assert victim.directory.startswith("/dev/shm/")
    write(victim, "data", b"good"), commit(victim)

    write(victim, "data", bytes(600 << 10))
    status, problem = commit(victim)
    assert (status, "process.state.maxSize is reached" in problem["detail"]) == (422, True)
    write(heir, "own", bytes(900 << 10)), write(victim, "data", bytes(300 << 10))
    assert commit(victim) == (200, {"version": 2, "copied": False})

    run.wait_for_output("state directory of demo-1 did not reach demo-0: process.state.maxSize")
    kill(run, victim)
    assert Path(heir.directory, "data").read_bytes() == b"good"
    assert run.stop() == 0


def test_a_copy_that_was_damaged_where_it_lay_is_not_inherited(job):
    run, (heir, victim) = job()
    write(victim, "data", b"good"), write(victim, "more"), commit(victim)
    (copy,) = copies(heir, b"good")
    copy.write_bytes(b"evil")

    kill(run, victim)

    run.wait_for_output('unpacking "data": the copy is damaged')
    run.wait_for_output("the state directory of demo-1 is lost")
    assert os.listdir(heir.directory) == ["last-demo-0-1"]


def test_a_suspension_does_not_wait_for_an_heir_and_says_what_is_lost(job):
    run, (rank,) = job(replicas=1, stopGraceSeconds=3600)

    run.edit(suspend=True)

    run.wait_for_output("the state directory of demo-0 is lost: no pod can take it")
    wait_for(lambda: not Path(rank.directory).exists())


def test_what_a_killed_agent_left_is_deleted_by_the_next(job):
    run, (rank,) = job(replicas=1)
    write(rank, "data")

    kill(run, rank)

    wait_for(lambda: not Path(rank.directory).exists())
