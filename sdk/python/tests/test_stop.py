import gzip
import signal
import subprocess
import sys
from pathlib import Path

import elastic_cluster as ec
import pytest


@pytest.fixture(autouse=True)
def _restore_handler():
    earlier = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, earlier)


def test_sigterm_raises_the_flag_and_reaches_an_earlier_handler():
    heard = []
    signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    stop = ec.StopSignal()
    assert (stop.requested, stop.agreed()) == (False, False)
    signal.raise_signal(signal.SIGTERM)
    assert (stop.requested, stop.agreed(), heard) == (True, True, [signal.SIGTERM])


def test_a_rank_that_has_not_heard_yet_goes_with_one_that_has():
    stop, votes = ec.StopSignal(), []
    assert stop.agreed(lambda flag: votes.append(flag) or 1) is True
    assert votes == [False]


def test_one_of_several_ranks_does_not_decide_alone(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="any_rank"):
        ec.StopSignal().agreed()


def run(code, directory):
    source = {"PYTHONPATH": str(Path(ec.__file__).parents[1])}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=source, cwd=directory, capture_output=True, timeout=60)


def test_exit_keeps_the_output_and_does_not_say_that_the_job_is_done(tmp_path):
    code = """
import elastic_cluster as ec
print("saved", end="")
(log := open("log", "w")).write("buffered")
ec.StopSignal().exit()
"""
    ended = run(code, tmp_path)
    assert (ended.returncode, ended.stdout) == (143, b"saved")
    assert (tmp_path / "log").read_text() == "buffered"


SAVING = """
import atexit, os, signal, threading, time
from elastic_cluster._state import sigterm

log, saved = open("log", "w"), threading.Event()
atexit.register(log.write, "atexit")
sigterm.exit_on_sigterm(threading.RLock(), lambda: (log.write("saved "), saved.set()))

def stop():
    os.kill(os.getpid(), signal.SIGTERM)
    saved.wait()
"""


@pytest.mark.parametrize(
    ("code", "exit_code", "log"),
    [
        ("stop(); time.sleep(600)", 143, "saved "),
        ("sigterm.ATEXIT_PATIENCE = 600; atexit.register(stop); 1 / 0", 143, "saved atexit"),
        ("atexit.register(time.sleep, 600); atexit.register(stop)", 143, "saved "),
        ("1 / 0", 1, "atexit"),
    ],
    ids=["while it runs", "as it ends", "as a handler hangs", "no signal"],
)
def test_sigterm_saves_and_lets_a_script_that_has_ended_clean_up(tmp_path, code, exit_code, log):
    assert run(SAVING + code, tmp_path).returncode == exit_code
    assert (tmp_path / "log").read_text() == log


@pytest.mark.parametrize(
    ("error", "is_finalized"), [("Connection closed by peer", False), ("a bug", True)]
)
def test_a_rank_that_lost_a_peer_ends_early_and_loses_no_data(tmp_path, error, is_finalized):
    code = f"""
import ctypes, gzip, sys
os.environ["EC_AGENT_URL"] = "unused"
(packed := gzip.open("log.gz", "wt")).write("packed")
ctypes.CDLL(None).printf(b"from C")
if not {is_finalized}:
    sys.last_of_all = type("Last", (), dict(__del__=lambda _: os._exit(9)))()
def generator():
    try:
        yield
    finally:
        os.write(2, b"taken apart")
next(suspended := generator())
raise RuntimeError({error!r})
"""
    ended = run(SAVING + code, tmp_path)
    assert (ended.returncode, ended.stdout) == (1, b"from C")
    assert (tmp_path / "log").read_text() == "atexit"
    assert is_finalized or gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"packed"
    assert (b"taken apart" in ended.stderr) == is_finalized
