"""Under the real launchers, the launcher, the ranks and their loaders all start warm."""

import os
import signal
from pathlib import Path

from local.harness import manifest
from local.preloading import NOTE
from training.history import PATIENCE
from waiting import wait_for

TRAIN = """
warm = "torch" in sys.modules
import numpy, random, torch

class Loaded(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield warm

if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    total = torch.ones(1)
    torch.distributed.all_reduce(total)
    spawning = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
    loader = torch.utils.data.DataLoader(Loaded(), None, **spawning)
    with open(f"/proc/{os.getppid()}/cmdline") as launcher:
        warmth = ["_ec_server" in launcher.read(), warm, *loader]
    drawn = f"{random.random()},{numpy.random.rand()},{torch.rand(1, dtype=torch.double).item()}"
    note("start", warm=all(warmth), total=int(total), drawn=drawn)
    time.sleep(600)
"""


def launch(start, directory, command, modules, ranks):
    (directory / "train.py").write_text(NOTE + TRAIN)
    process = {"mode": "PerRank", "perWorker": ranks, "launcher": True, "preload": modules}
    run = start(manifest(command, process=process))
    wait_for(lambda: len(run.notes("start")) == ranks, PATIENCE)
    return run


def kill_a_rank(run, ranks):
    """Returns the notes of the next start."""
    before = run.notes("start")
    os.kill(int(before[-1].pid), signal.SIGKILL)
    wait_for(lambda: len(run.notes("start")) == len(before) + ranks, PATIENCE)
    return run.notes("start")[-ranks:]


def test_torchrun_restarts_warm_twice_and_no_two_ranks_draw_alike(start, python, tmp_path):
    command = [python, str(Path(python).with_name("torchrun")), "train.py"]
    run = launch(start, tmp_path, command, ["torch", "numpy.random"], ranks=2)

    kill_a_rank(run, ranks=2)
    kill_a_rank(run, ranks=2)

    starts = run.notes("start")
    assert [(it.warm, it.total) for it in starts] == [("True", "2")] * 6
    assert len({number for it in starts for number in it.drawn.split(",")}) == 18
    assert (run.stop(), run.survivors()) == (0, [])


def test_accelerate_launch_restarts_warm(start, trainer_python, tmp_path):
    """It sets variables for OpenMP, so the rank needs a second server."""
    command = [str(Path(trainer_python).with_name("accelerate")), "launch", "--cpu", "train.py"]
    run = launch(start, tmp_path, command, ["torch", "accelerate"], ranks=1)
    run.state(lambda state: state["workers"][0]["ready"])

    (second,) = kill_a_rank(run, ranks=1)

    assert second.warm == "True"
