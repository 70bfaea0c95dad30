"""A rank's own time for a step, without its waits for peers."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

# The median of these is reported, so that an evaluation or a checkpoint is no slowness.
RECENT_STEPS = 9
# Seconds between the steps that are timed, since timing would add much to a short one.
SPACING = 0.2


class BusyTime:
    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=RECENT_STEPS)
        self._median: float | None = None
        # When the step began, if it is being timed.
        self._began: float | None = None
        self._next = 0.0
        self._waited = 0.0
        self._events: deque[tuple[Any, Any]] = deque()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._waited += time.perf_counter() - began

    def follow_backward_passes(self, parameter: torch.Tensor) -> None:
        """DDP waits for its all-reduces in a callback of autograd's, which it queues last.

        One that is queued as a gradient arrives runs before it, and one queued from there after.
        """
        queue = torch.autograd.Variable._execution_engine.queue_callback

        def now() -> Any:
            if not parameter.is_cuda:
                return time.perf_counter()
            # There it is the stream that waits.
            stream = torch.cuda.current_stream(parameter.device)
            return stream.record_event(torch.cuda.Event(enable_timing=True))

        def before() -> None:
            began = now()
            queue(lambda: after(began))

        def after(began: Any) -> None:
            if parameter.is_cuda:
                self._events.append((began, now()))
            else:
                self._waited += now() - began

        def on_gradient(_: object) -> None:
            if self._began is not None:
                queue(before)

        parameter.register_post_accumulate_grad_hook(on_gradient)

    def end_step(self) -> float | None:
        """Seconds from the end of one step to that of the next, once there have been two."""
        now = time.perf_counter()
        if self._began is not None:
            while self._events and self._events[0][1].query():
                began, ended = self._events.popleft()
                self._waited += began.elapsed_time(ended) / 1000
            self._recent.append(max(0, now - self._began - self._waited))
            self._median, self._began = sorted(self._recent)[len(self._recent) // 2], None
        if now >= self._next:
            self._began, self._next, self._waited = now, now + SPACING, 0
        return self._median
