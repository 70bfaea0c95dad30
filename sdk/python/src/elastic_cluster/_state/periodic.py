"""A write that is made at intervals, in the background, one at a time."""

import threading
import time
from collections.abc import Callable


class Periodic:
    def __init__(self, interval: float) -> None:
        self._interval, self._began = interval, time.monotonic()
        self._writer: threading.Thread | None = None
        self._error: BaseException | None = None

    def is_due(self) -> bool:
        return time.monotonic() - self._began >= self._interval

    def is_writing(self) -> bool:
        """Raises if the last write in the background failed."""
        if self._writer and not self._writer.is_alive():
            self.wait()
        return self._writer is not None

    def in_background(self, write: Callable[[], None]) -> None:
        def run() -> None:
            try:
                write()
            except Exception as error:
                self._error = error

        self._began = time.monotonic()
        writer = threading.Thread(target=run, name="elastic-cluster-checkpoint", daemon=True)
        writer.start()
        self._writer = writer

    def wait(self) -> None:
        if writer := self._writer:
            writer.join()
        error, self._writer, self._error = self._error, None, None
        if error:
            raise error
