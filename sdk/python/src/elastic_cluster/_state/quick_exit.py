"""The end of a process that a restart waits for. Taking PyTorch apart can take a second."""

import ctypes
import gc
import sys
import weakref
from contextlib import suppress

from .._stop import flush_files
from .._transport import is_supervised

LOST_PEER = ("by peer", "gloo/transport", "NCCL error")


def has_lost_peer() -> bool:
    """Whether that ended the script. The agent's SIGTERM is then on its way."""
    error = getattr(sys, "last_value", None)
    is_pytorchs = isinstance(error, RuntimeError)
    return is_supervised() and is_pytorchs and any(it in str(error) for it in LOST_PEER)


def leave_operators_registered() -> None:
    """To remove them takes PyTorch far longer than all other `atexit` handlers take."""
    for finalizer, info in list(getattr(weakref.finalize, "_registry", {}).items()):
        if getattr(info.func, "__module__", None) == "torch.library":
            finalizer.atexit = False


def finalize_all_but(caller: object) -> None:
    """Does for a script's data what the interpreter's end would, and frees nothing."""
    flush_files(pipes_too=True)
    objects = gc.get_objects()
    kinds = {it for it in {*map(type, objects)} - {type(caller)} if hasattr(it, "__del__")}
    # Plain files stay open for those that write through them, and generators stay where they are.
    kinds = {it for it in kinds if getattr(it, "__module__", None) not in ("_io", "builtins")}
    # What `sys` has is the interpreter's. A warm start keeps an object there that ends the process.
    spared = {*map(id, vars(sys).values())}
    for it in [it for it in objects if type(it) in kinds and id(it) not in spared]:
        with suppress(Exception):
            it.__del__()
    ctypes.CDLL(None).fflush(None)
