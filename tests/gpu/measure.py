"""Measures `State` on a GPU. Usage: python -m gpu.measure cost|pause WIDTH BATCH"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gpu.jobs import PATIENCE, job
from local.harness import Run
from waiting import wait_for

KILLS = 3
# Seconds in which a new spare imports PyTorch.
WARMING = 7


def cost(run):
    assert run.process.wait(PATIENCE) == 0, run.output()
    turns = [(float(it.plain), float(it.kept)) for it in run.notes("cost") if it.rank == "0"]
    plain, more = median(it for it, _ in turns), median(kept - it for it, kept in turns)
    print(f"a step takes {plain * 1000:.2f} ms, and State adds {more * 1000:.3f} ms")


def pause(run):
    def last_step(size, after):
        steps = [it for it in run.notes("step") if int(it.epoch) > after]
        return sum(it.size == size for it in steps) >= 20 and steps[-1]

    epoch = 0
    for _ in range(KILLS):
        killed = wait_for(lambda after=epoch: last_step("2", after), PATIENCE)
        epoch = int(killed.epoch)
        time.sleep(WARMING)
        os.kill(int(killed.agent), signal.SIGKILL)
        first = wait_for(
            lambda old=epoch: [it for it in run.notes("step") if int(it.epoch) > old], PATIENCE
        )[0]
        last = max(float(it.at) for it in run.notes("step") if int(it.epoch) == epoch)
        (start,) = (it for it in run.notes("start") if it.pid == first.pid)
        moments = {it: getattr(start, it) for it in ["began", "grouped", "built", "restored"]}
        moments["stepped"] = first.at
        print(
            "seconds after the last step:",
            *(f"{k} {float(v) - last:.3f}" for k, v in moments.items()),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        python = os.environ["EC_TORCH_PYTHON"]
        cluster = job(python, "timed.py", *sys.argv[1:])
        cluster["spec"]["spares"] = int(sys.argv[1] == "pause")
        run = Run(Path(directory), cluster)
        try:
            {"cost": cost, "pause": pause}[sys.argv[1]](run)
        except BaseException:
            print(run.output()[-3000:])
            raise
        finally:
            run.process.kill()
            wait_for(lambda: not run.survivors())
