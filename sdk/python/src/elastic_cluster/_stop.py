"""Should I stop now?"""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn


class StopSignal:
    """Turns SIGTERM into a flag. Make it in the main thread, just before the training loop.

    Until then SIGTERM ends the process at once, which is right while there is nothing to save.
    A handler that was installed earlier is still called.
    """

    def __init__(self) -> None:
        self._requested = False
        self._earlier = signal.getsignal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, self._handle)

    @property
    def requested(self) -> bool:
        """Whether this process has been asked to stop. Its peers may hear a step later."""
        return self._requested

    def agreed(self, any_rank: Callable[[bool], object] | None = None) -> bool:
        """Whether any rank has been asked to stop. A collective: all call it at the same steps.

        It uses PyTorch's default process group, unless given `any_rank`: a collective that takes
        this rank's flag and returns whether any rank's is true.
        """
        return bool((any_rank or _any_torch_rank)(self._requested))

    def exit(self) -> NoReturn:
        """Flushes the open files, and ends the process with 143, as SIGTERM would.

        The next epoch waits for this process, so the interpreter's clean-up is skipped, `atexit`
        included. The code is not 0, which would say that the job is done.
        """
        exit_as_stopped()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._requested = True
        if callable(self._earlier):
            self._earlier(number, frame)


def exit_as_stopped() -> NoReturn:
    flush_files()
    os._exit(128 + signal.SIGTERM)


def flush_files(*, pipes_too: bool = False) -> None:
    """A pipe or a socket that nobody reads blocks. Standard output and error are always flushed."""
    kinds = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
    for file in [it for it in gc.get_objects() if type(it) in kinds]:
        with suppress(Exception):
            if file.writable() and (pipes_too or file.seekable()):
                file.flush()
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


def collective_device() -> str:
    """For PyTorch's default group. The CPU is preferred: reading a GPU's tensor waits for it."""
    # Such as "cpu:gloo,cuda:nccl".
    backends: str = sys.modules["torch"].distributed.get_backend_config()
    devices = [pair.split(":")[0] for pair in backends.split(",")]
    return "cpu" if "cpu" in devices else devices[0]


def _any_torch_rank(flag: bool) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not (
        torch.distributed.is_available() and torch.distributed.is_initialized()
    ):
        if int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise RuntimeError(
                "there are several ranks but no PyTorch process group: give any_rank"
            )
        return flag
    votes = torch.tensor([int(flag)], device=collective_device())
    torch.distributed.all_reduce(votes)
    return bool(votes.item())
