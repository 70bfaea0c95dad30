"""The processes of pods, as this machine sees them. A command would blur the time of a kill."""

import os
import select
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def find(namespace: int, inner_id: int, argument: str = "") -> int:
    """The id here of the process that has `inner_id` in the PID namespace with that inode.

    The inode of a pod that has ended may be another's by now, which an argument rules out.
    """
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "ns/pid").stat().st_ino == namespace:
                ids = (entry / "status").read_text().partition("NSpid:")[2].partition("\n")[0]
                command = (entry / "cmdline").read_text()
                if int(ids.split()[-1]) == inner_id and argument in command:
                    return int(entry.name)
    raise ProcessLookupError(f"no process {inner_id} runs in the PID namespace {namespace}")


class Exits:
    """`last` is when the last of the processes ended, once all have."""

    def __init__(self, processes: Iterable[int]) -> None:
        self.last: float | None = None
        handles = [os.pidfd_open(it) for it in processes]
        threading.Thread(target=self._watch, args=[handles], daemon=True).start()

    def _watch(self, handles: list[int]) -> None:
        for handle in handles:
            select.select([handle], [], [])
            os.close(handle)
        self.last = time.time()
