"""Hears SIGTERM in a thread. A handler needs the main one, which a collective may never give up."""

import atexit
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from .._stop import StopSignal, exit_as_stopped, flush_files
from .quick_exit import finalize_all_but, has_lost_peer, leave_operators_registered

# Seconds for the `atexit` handlers of a script that has ended. One may wait for a lost peer.
ATEXIT_PATIENCE = 1
# No signal has this number.
NO_MORE = b"\0"


def catch_sigterm() -> StopSignal:
    """In this process alone: a pool must still be able to end the processes that it forks."""
    earlier = signal.getsignal(signal.SIGTERM)
    stop = StopSignal()
    ours = signal.getsignal(signal.SIGTERM)
    masks: dict[int, set[int]] = {}

    # A signal that came before the child had undone this would be lost, or taken for the parent's.
    def block() -> None:
        masks[threading.get_ident()] = {*signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])}

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.pop(threading.get_ident()))

    def undo() -> None:
        if signal.getsignal(signal.SIGTERM) == ours:
            signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=undo)
    return stop


def exit_on_sigterm(lock: AbstractContextManager[object], save: Callable[[], None]) -> None:
    """A script that still runs never gets the lock back, so it finishes no step after the save."""
    process, is_cleaned_up = os.getpid(), threading.Event()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    earlier_descriptor = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    # Python writes only those signals to the descriptor that have a handler.
    sigterm = catch_sigterm()

    def listen() -> None:
        while (number := os.read(reading, 1)) != NO_MORE:
            if earlier_descriptor >= 0:
                with suppress(OSError):
                    os.write(earlier_descriptor, number)
            if number[0] == signal.SIGTERM:
                stop()

    def stop() -> None:
        try:
            with lock:
                try:
                    save()
                finally:
                    if threading.main_thread().is_alive():
                        exit_as_stopped()
            is_cleaned_up.wait(ATEXIT_PATIENCE)
        finally:
            exit_as_stopped()

    def is_awaited() -> bool:
        return sigterm.requested or has_lost_peer()

    def at_exit(_: object) -> None:
        if is_awaited():
            leave_operators_registered()

    class AfterAtexit:
        """`atexit` lets go of its handlers' arguments once it has called them all."""

        def __del__(self) -> None:
            if os.getpid() != process:
                return
            if is_awaited():
                finalize_all_but(self)
            flush_files()
            is_cleaned_up.set()
            # A living thread would keep the script's variables from being finalized.
            os.write(writing, NO_MORE)
            listener.join()
            if has_lost_peer():
                os._exit(1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if sigterm.requested:
                exit_as_stopped()

    listener = threading.Thread(target=listen, name="elastic-cluster-sigterm", daemon=True)
    listener.start()
    atexit.register(at_exit, AfterAtexit())
