"""Every run's result, kept in a file as it comes. A run that failed is a string that says why."""

import json
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.training.jobs import Job

BEGAN = time.monotonic()


class Results:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.parts: dict[str, Any] = {}

    def add(self, path: list[str], outcome: object, summary: str) -> None:
        place = self.parts
        for key in path[:-1]:
            place = place.setdefault(key, {})
        place.setdefault(path[-1], []).append(outcome)
        self._file.write_text(json.dumps(self.parts, indent=1) + "\n")
        say(f"{', '.join(path)}: {summary}")


def say(text: str) -> None:
    print(f"{time.monotonic() - BEGAN:5.0f} s  {text}", file=sys.stderr)


def failure(error: Exception) -> str:
    traceback.print_exception(error)
    return f"failed: {(str(error) or repr(error)).splitlines()[0][:80]}"


def close(job: Job, has_failed: bool = False) -> None:
    """Never raises, since the other runs go on."""
    with suppress(Exception):
        if has_failed:
            say(job.output())
    try:
        job.close()
    except Exception as error:
        failure(error)
