"""A process has ended only when all its descendants have."""

import pytest
from local.harness import EXCLUSIVE, is_alive, per_shard
from waiting import wait_for

# The wrapper dies of SIGTERM at once. Its child saves only when the test lets it.
WRAPPED = """
if [ "$1" != child ]; then
  {launcher} sh work.sh child $$ &
  wait
  exit
fi
trap 'note saving; await go; echo saved >"$EC_CHECKPOINT_FILE"; note saved; exit' TERM
note start "wrapper=$2 found=$(cat "$EC_CHECKPOINT_FILE")"
idle
"""


@pytest.mark.parametrize("launcher", ["env", "setsid"])
def test_a_move_waits_for_a_child_that_is_still_saving_after_its_wrapper_died(start, launcher):
    run = start(per_shard(count=2), WRAPPED.format(launcher=launcher))
    wrappers = {note.shard: note.wrapper for note in run.wait_for_notes("start", 2)}

    run.edit(replicas=2)
    (saving,) = run.wait_for_notes("saving")
    wait_for(lambda: not is_alive(wrappers[saving.shard]))
    # Two more heartbeats would have carried a release that came too early.
    for _ in range(2):
        last = run.get("workers/demo-0")[1]["lastHeartbeat"]
        wait_for(lambda last=last: run.get("workers/demo-0")[1]["lastHeartbeat"] != last)
    assert run.state()["shards"]["moving"] == 1
    run.touch("go")

    moved = run.wait_for_notes("start", 3)[2]
    assert run.events() == ["start", "start", "saving", "saved", "start"]
    assert (moved.shard, moved.worker, moved.found) == (saving.shard, "demo-1", "saved")


def test_what_ignores_sigterm_is_killed_at_the_grace_before_the_shard_starts_elsewhere(start):
    run = start(per_shard(count=2, grace=2), EXCLUSIVE)
    run.wait_for_notes("start", 2)

    run.edit(replicas=2)

    run.wait_for_notes("start", 3)
    assert run.events() == ["start", "start", "term", "start"]
    assert run.settled(workers=2)["failures"]["total"] == 0


def test_an_orphan_is_reaped_and_what_a_crash_leaves_behind_is_killed_before_the_restart(start):
    script = """
    if [ -e crash ]; then
      [ ! -e "/proc/$(cat daemon)" ] || note overlap
      note restart
      idle
    fi
    (trap '' TERM; setsid sleep 600 & echo $! >daemon)
    (await leave & note orphaned "orphan=$!")
    await crash
    exit 1
    """
    run = start(per_shard(), script)
    (note,) = run.wait_for_notes("orphaned")
    assert is_alive(note.orphan)

    run.touch("leave")
    wait_for(lambda: not is_alive(note.orphan))
    assert is_alive(note.pid)

    run.touch("crash")
    run.wait_for_notes("restart")
    assert run.events() == ["orphaned", "restart"]
