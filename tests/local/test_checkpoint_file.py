"""EC_CHECKPOINT_FILE is stored as it changes, only when whole, and never dropped in silence."""

import base64
import os
import signal
from pathlib import Path

import pytest
from commands import Shell
from local.harness import is_alive, per_shard
from waiting import stays, wait_for

START = """
file=$EC_CHECKPOINT_FILE
saved=$(cat "$file")
note start "saved=$saved file=$file agent=$(cut -d' ' -f4 /proc/$PPID/stat)"
"""
WRITERS = {
    "in place": 'save() { echo "$1" >"$file"; }',
    "by rename": 'save() { echo "$1" >"$file.new"; mv "$file.new" "$file"; }',
}


def cluster(count=1, **options):
    manifest = per_shard(count=count, **options)
    manifest["spec"]["shards"]["checkpointIntervalSeconds"] = 1
    return manifest


def stored(run, shard=0):
    status, body = run.get(f"shards/{shard}/checkpoint")
    return base64.b64decode(body["checkpoint"]).decode().strip() if status == 200 else None


def wait_for_status(run, words):
    ec = Shell(run.directory, ("--local",))
    wait_for(lambda: words in " ".join(ec("status demo").split()))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_counter_goes_on_from_a_recent_count_when_its_container_is_killed(start, writer):
    count = "\nwhile :; do saved=$((saved + 1)); save $saved; sleep 0.1; done"
    run = start(cluster(), START + WRITERS[writer] + count)
    (first,) = run.wait_for_notes("start")
    wait_for(lambda: int(stored(run) or 0) >= 20)

    os.kill(int(first.agent), signal.SIGKILL)

    assert int(run.wait_for_notes("start", 2)[1].saved) >= 20


@pytest.mark.parametrize("end", ["crash", "sigterm", "sigkill at the grace"])
def test_a_version_whose_writer_dies_is_never_stored(start, end):
    script = f"""
    [ -z "$saved" ] || idle
    {"trap '' TERM" if end == "sigkill at the grace" else ""}
    echo whole >"$file"
    await more
    exec 3>"$file"
    printf half >&3
    note writing
    idle
    """
    run = start(cluster(grace=1), START + script)
    wait_for(lambda: stored(run) == "whole")
    run.touch("more")
    (writer,) = run.wait_for_notes("writing")
    assert stays(lambda: stored(run), "whole", seconds=2)

    if end == "crash":
        os.kill(int(writer.pid), signal.SIGKILL)
    else:
        run.edit(suspend=True)
        run.state(lambda state: state["shards"]["unowned"] == 1)
        run.edit(suspend=False)

    assert run.wait_for_notes("start", 2)[1].saved == "whole"


def test_a_planned_stop_keeps_the_last_save_of_a_process_that_does_not_catch_sigterm(start):
    count = """
    while :; do saved=$((saved + 1)); echo $saved >"$file"; note count n=$saved; sleep 0.02; done
    """
    run = start(per_shard(), START + count)
    first = run.wait_for_notes("count", 5)[0]

    run.edit(suspend=True)
    wait_for(lambda: not is_alive(first.pid))
    last = int(run.notes("count")[-1].n)
    run.state(lambda state: state["shards"]["unowned"] == 1)

    assert int(stored(run)) >= last


def test_what_is_saved_as_the_lease_runs_out_is_stored_later(start):
    script = """
    trap 'echo 42 >"$file"; exit' TERM
    note ready
    idle
    """
    run = start(cluster(tolerance={"heartbeatTimeoutSeconds": 10}), START + script)
    (first,) = run.wait_for_notes("ready")

    run.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: not is_alive(first.pid))
    run.process.send_signal(signal.SIGCONT)

    wait_for(lambda: stored(run) == "42")


def test_a_file_that_is_too_large_is_reported_and_holds_no_move_back(start):
    run = start(cluster(count=2), START + '[ -n "$saved" ] || printf %05120d 20 >"$file"; idle')
    run.settled(workers=1)
    wait_for_status(run, "shard 0 on demo-0, and 1 other: the checkpoint file is over the limit")

    run.edit(replicas=2)

    moved = run.wait_for_notes("start", 3)[2]
    assert (moved.worker, moved.saved) == ("demo-1", "20".zfill(5120))


def test_a_directory_that_cannot_be_written_is_reported(start):
    run = start(cluster(), START + "idle")
    directory = Path(run.wait_for_notes("start")[0].file).parent

    directory.rename(run.directory / "away")

    wait_for_status(run, "shard 0 on demo-0: the work directory cannot be written")
