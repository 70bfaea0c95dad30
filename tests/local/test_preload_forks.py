"""`process.preload`: a fork and its stand-in behave as the one process that was started."""

import os
import signal
from pathlib import Path

import pytest
from local.harness import is_alive
from local.preloading import TRAIN, preload
from waiting import stays, wait_for

__all__ = ["preload"]

IN_THE_BACKGROUND = "$python train.py & note stub number=$!; wait $!; note ended code=$?; idle"


def parent(pid):
    return Path("/proc", str(pid), "stat").read_text().rpartition(")")[2].split()[1]


def test_a_fork_has_what_the_shell_gave_the_process(preload, tmp_path):
    script = """
import heavy, resource
assert heavy.importer != os.getpid()
print(os.getcwd(), os.umask(0), resource.getrlimit(resource.RLIMIT_NOFILE)[0], os.nice(0))
print(signal.getsignal(signal.SIGHUP).name, os.environ["GIVEN"], "TMPDIR" in os.environ)
print(input(), os.read(3, 5), sys.stdout.write_through, os.getppid(), heavy.kept.read(5))
heavy.log.warning("logged")
"""
    module = "import logging as log; log.basicConfig(); kept = open('words', 'rb', buffering=0)"
    shell = """
    mkdir below; cd below; umask 027; ulimit -n 900; trap '' HUP; unset TMPDIR PYTHONUNBUFFERED
    for each in first second; do
        echo piped | GIVEN=$each nice -n 19 $python ../train.py 3<../words >$each 2>$each.log
    done
    cd ..; note done
    """
    (tmp_path / "words").write_text("these words")
    run = preload(module, script, shell)

    (done,) = run.wait_for_notes("done")

    for each in "first", "second":
        assert (tmp_path / "below" / each).read_text().splitlines() == [
            f"{tmp_path}/below {0o027} 900 19",
            f"SIG_IGN {each} False",
            f"piped b'these' False {done.pid} b'these'",
        ]
        assert (tmp_path / f"below/{each}.log").read_text() == "WARNING:root:logged\n"


def test_a_pipe_ends_when_the_fork_closes_it(preload):
    run = preload(script="os.close(1)" + TRAIN, shell="$python train.py | { cat; note closed; }")

    run.wait_for_notes("closed")

    assert run.wait_for_notes("start")[0].warm == "True"


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM", "SIGKILL"])
def test_a_signal_to_the_stand_in_reaches_the_fork(preload, name):
    handled = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))"
    run = preload(script=handled + TRAIN, shell=IN_THE_BACKGROUND)
    (rank,), (stub,) = run.wait_for_notes("start"), run.wait_for_notes("stub")
    assert rank.pid != stub.number

    os.kill(int(stub.number), signal.Signals[name])

    code = 7 if name == "SIGUSR1" else 128 + signal.Signals[name]
    assert run.wait_for_notes("ended")[0].code == str(code)
    wait_for(lambda: not is_alive(rank.pid))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_ending_a_session_ends_the_forks_children_too(preload, name):
    script = "import subprocess; note('child', number=subprocess.Popen(['sleep', '600']).pid)"
    run = preload(script=script + TRAIN, shell="setsid " + IN_THE_BACKGROUND)
    (rank,), (stub,) = run.wait_for_notes("start"), run.wait_for_notes("stub")

    os.killpg(int(stub.number), signal.Signals[name])

    assert rank.warm == "True"
    wait_for(lambda: not is_alive(run.notes("child")[0].number))


def test_a_fork_does_not_outlive_its_monitor(preload):
    run = preload(shell=IN_THE_BACKGROUND)
    (rank,) = run.wait_for_notes("start")

    os.kill(int(parent(rank.pid)), signal.SIGKILL)

    assert run.wait_for_notes("ended")[0].code == "137"
    wait_for(lambda: not is_alive(rank.pid))


def test_a_monitor_sheds_the_modules_and_still_tells_how_the_fork_ended(preload):
    handled = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))"
    run = preload(script=handled + TRAIN, shell=IN_THE_BACKGROUND)
    (rank,), (stub,) = run.wait_for_notes("start"), run.wait_for_notes("stub")

    wait_for(lambda: "_ec_target" in Path("/proc", parent(rank.pid), "cmdline").read_text())
    os.kill(int(stub.number), signal.SIGUSR1)

    assert run.wait_for_notes("ended")[0].code == "7"


def test_a_stop_sends_the_fork_one_sigterm_and_waits_for_it(preload):
    run = preload(script="signal.signal(signal.SIGTERM, lambda *_: note('term'))" + TRAIN)
    (rank,) = run.wait_for_notes("start")

    run.press_ctrl_c()

    run.wait_for_notes("term")
    assert stays(lambda: (len(run.notes("term")), is_alive(rank.pid)), (1, True), seconds=1)
    os.kill(int(rank.pid), signal.SIGKILL)
    assert (run.exit_code(), run.survivors()) == (0, [])


def test_a_spawned_loader_is_warm_and_is_stopped_only_after_its_script(preload):
    script = """
import multiprocessing

def load(queue):
    with open("/proc/self/comm", "w") as name:
        name.write("pt_data_worker")
    signal.signal(signal.SIGTERM, lambda *_: (note("term"), os._exit(0)))
    queue.put({"warm": "heavy" in sys.modules, "loader": os.getpid(), "parent": os.getppid()})
    time.sleep(600)

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: note("saving"))
    spawn = multiprocessing.get_context("spawn")
    queue = spawn.Queue()
    spawn.Process(target=load, args=[queue]).start()
    note("start", **queue.get())
    time.sleep(600)
"""
    run = preload(script=script, stopGraceSeconds=600)
    (rank,) = run.wait_for_notes("start")
    assert (rank.warm, rank.parent) == ("True", rank.pid)

    run.press_ctrl_c()

    run.wait_for_notes("saving")
    assert stays(lambda: run.notes("term"), [], seconds=1)
    os.kill(int(rank.pid), signal.SIGKILL)
    assert run.wait_for_notes("term")[0].pid == rank.loader
    assert (run.exit_code(), run.survivors()) == (0, [])


@pytest.mark.parametrize(("seeding", "different"), [("random.random()", 2), ("random.seed(1)", 1)])
def test_forks_draw_the_same_numbers_only_if_an_import_chose_the_seed(preload, seeding, different):
    script = """
import multiprocessing, random
key = multiprocessing.current_process().authkey.hex()
note("drew", number=random.random(), key=key, warm="heavy" in sys.modules)
"""
    module = f"import multiprocessing, random; {seeding}"
    run = preload(module, script, "$python train.py; $python train.py")

    notes = run.wait_for_notes("drew", 2)

    assert [it.warm for it in notes] == ["True", "True"]
    assert (len({it.number for it in notes}), len({it.key for it in notes})) == (different, 2)


def test_a_client_of_pytorchs_store_dials_only_once_that_listens(preload):
    module = """
import socket
class TCPStore:
    def __init__(self, host_name, port, world_size=None, is_master=False):
        socket.create_connection((host_name, port))
sys.modules["torch.distributed"] = sys.modules[__name__]
"""
    # Listens from the second look on.
    script = """
import heavy, socket
store, looks = socket.socket(), []
store.bind(("127.0.0.1", 0))
def look(event, _):
    if event == "socket.connect":
        looks.append(event)
        len(looks) == 2 and store.listen()
sys.addaudithook(look)
heavy.TCPStore(*store.getsockname(), is_master=False)
note("dialled", looks=len(looks))
"""
    assert preload(module, script).wait_for_notes("dialled")[0].looks == "3"
