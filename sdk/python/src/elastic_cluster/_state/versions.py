"""A directory with one subdirectory for each saved step, which is whole or absent."""

import os
import re
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

LEFT_OVER = r"\.(?:draft|old)"


class Versions:
    def __init__(self, directory: Path, keep: int) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise PermissionError(f"the state's directory is not writable: {directory}")
        self.directory, self._keep = directory, keep

    def newest(self) -> int:
        """Its steps, or 0 if there is none. Nothing is saved before the first step."""
        return max((steps for steps, _ in self._list("step")), default=0)

    def age(self) -> float:
        """Seconds since the newest was written."""
        try:
            return max(0, time.time() - self.path(self.newest()).stat().st_mtime)
        except FileNotFoundError:
            return float("inf")

    def path(self, steps: int) -> Path:
        return self.directory / f"step-{steps}"

    def draft(self, steps: int, run: str) -> Path:
        return self.directory / f".draft-{steps}-{run}"

    def claim(self, steps: int, run: str) -> Path | None:
        """An empty draft, for only one of the run's ranks, and only if it would be the newest."""
        if self.newest() >= steps:
            return None
        try:
            self.draft(steps, run).mkdir()
        except FileExistsError:
            return None
        return self.draft(steps, run)

    def publish(self, draft: Path, steps: int) -> None:
        _sync(draft)
        draft.rename(self.path(steps))
        _sync(self.directory)
        left_over = [path for at, path in self._list(LEFT_OVER) if at <= steps]
        for path in left_over + [path for _, path in self._list("step")[: -self._keep]]:
            self.discard(path)

    def discard(self, path: Path) -> None:
        """By way of another name, so that half of it is never read, nor published by its writer."""
        with suppress(OSError):
            shutil.rmtree(path.rename(self.directory / f".old-0-{uuid.uuid4().hex}"))

    def _list(self, prefix: str) -> list[tuple[int, Path]]:
        pattern = re.compile(rf"{prefix}-([1-9]\d*|0)" + ("" if prefix == "step" else r"-\w{32}"))
        matches = filter(None, map(pattern.fullmatch, os.listdir(self.directory)))
        return sorted((int(it[1]), self.directory / it[0]) for it in matches)


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    # Not every file system can.
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)
