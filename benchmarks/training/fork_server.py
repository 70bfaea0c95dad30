"""Imports torchft once, and starts its replicas and lighthouses as forks.

A line of input is a JSON list: the file for the fork's output, `replica` or `lighthouse`, and the
arguments. The answer is the process id. At the end of the input, all are killed.
"""

import gc
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import torch._dynamo  # noqa: F401  An optimizer would import it at its first use.
from torchft.coordination import LighthouseServer

from benchmarks.training import train_torchft


def lighthouse(arguments: list[str]) -> None:
    port_file, address, timeout, tick = arguments
    server = LighthouseServer(
        bind=f"{address}:0",
        min_replicas=2,
        # The default of the command torchft_lighthouse.
        join_timeout_ms=60_000,
        quorum_tick_ms=round(float(tick) * 1000),
        heartbeat_timeout_ms=round(float(timeout) * 1000),
    )
    Path(port_file).write_text(server.address().rpartition(":")[2])
    signal.pause()


def become(output: str, program: str, *arguments: str) -> None:
    try:
        file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(file, 1)
        os.dup2(file, 2)
        {"replica": train_torchft.main, "lighthouse": lighthouse}[program](list(arguments))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def main() -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    try:
        for line in sys.stdin:
            if (process := os.fork()) == 0:
                become(*json.loads(line))
            print(process, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
