"""When the ranks agree on what to do between two steps.

A vote is an all-reduce, which would add much to a short step. So short steps share one.
"""

import math
import time

from . import group

# Votes are between one and four times this far apart, unless one step takes longer.
SECONDS = 0.1
# Bounds the wait for a stop when steps suddenly become slow.
MOST_STEPS = 16


class Votes:
    def __init__(self) -> None:
        # None comes before the first step, which ends the pause of a restart.
        self._stride, self._steps_left = 1, 2
        self._last = -math.inf

    def is_time(self) -> bool:
        """Called before each step. The answer is the same on every rank."""
        self._steps_left -= 1
        return self._steps_left <= 0

    def any_rank(self, *flags: bool) -> list[bool]:
        elapsed = time.monotonic() - self._last
        is_late, is_apart, *agreed = group.any_rank(
            elapsed > 4 * SECONDS, elapsed > SECONDS, *flags
        )
        if is_late:
            self._stride = 1
        elif not is_apart:
            self._stride = min(2 * self._stride, MOST_STEPS)
        self._steps_left, self._last = self._stride, time.monotonic()
        return agreed
