"""Training state that outlives its process. The other modules here import PyTorch."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._calls import own_path
from .._progress import WHOLE_PROCESS, reporter

if TYPE_CHECKING:
    from .replicated import Replicated
    from .sharded import Sharded


class _Block:
    """Several times quicker than `contextmanager`."""

    def __init__(self, begin: Callable[[], None], end: Callable[[bool], None]) -> None:
        self._begin, self._end = begin, end

    def __enter__(self) -> None:
        self._begin()

    def __exit__(self, kind: object, error: object, frames: object) -> None:
        self._end(kind is None)


class State:
    """Keeps a model, its optimizer and whatever else has a `state_dict` through restarts.

    `directory` takes a checkpoint every `interval_seconds`, and all pods should share it. With
    None, the state lasts only as long as a pod that has it.
    """

    _is_in_use = False

    def __init__(
        self,
        directory: str | os.PathLike[str] | None,
        *,
        interval_seconds: float = 60,
        **objects: Any,
    ) -> None:
        if directory is not None and "://" in os.fspath(directory):
            raise ValueError(f"the directory must be a path, and not a URL: {directory}")
        if not interval_seconds > 0:
            raise ValueError(f"interval_seconds must be above 0, not {interval_seconds}")
        if not objects:
            raise ValueError("give the objects to keep by name, such as model=model")
        for name, it in objects.items():
            if not (hasattr(it, "state_dict") and hasattr(it, "load_state_dict")):
                raise TypeError(f"{name} needs the methods state_dict and load_state_dict")

        from .objects import Objects
        from .timing import BusyTime

        self._directory = None if directory is None else Path(directory).absolute()
        self._interval = interval_seconds
        self._objects, self._busy = Objects(objects), BusyTime()
        self._keeper: Replicated | Sharded | None = None
        self._is_in_step = False
        self._step, self._path = _Block(self._begin_step, self._end_step), own_path(WHOLE_PROCESS)
        self._positions: list[int] = []

    @property
    def steps(self) -> int:
        """How many steps the whole job has finished."""
        return self._objects.steps

    def restore(self) -> None:
        """Loads the newest of what any rank's pod holds and what is on disk, if there is any.

        Every rank calls it once, in the main thread. From then on, SIGTERM saves and exits.
        """
        from .replicated import Replicated
        from .sharded import Sharded

        if State._is_in_use:
            raise RuntimeError("a process can restore only one State, and only once")
        kind = Sharded if self._objects.is_sharded() else Replicated
        self._keeper = kind(self._objects, self._directory, self._interval, self._busy)
        State._is_in_use = True
        self._objects.before_optimizer_steps(self._before_optimizer_step)

    def step(self) -> AbstractContextManager[None]:
        """Goes around one step, from its forward pass to the last change of any of the objects.

        If the block ends without an exception, the step is counted and reported, and each
        ElasticSampler is advanced unless the block did that.
        """
        return self._step

    def save(self) -> None:
        """Writes a checkpoint, and returns once it is whole. Every rank calls it, between steps."""
        self._keeper_between_steps("save").save()

    def _begin_step(self) -> None:
        self._keeper_between_steps("step").begin_step()
        self._positions = [it.step for it in self._objects.samplers]
        self._is_in_step = True

    def _end_step(self, is_finished: bool) -> None:
        keeper, objects = self._keeper, self._objects
        assert keeper
        try:
            if not is_finished:
                return
            with keeper.finishing_step():
                for sampler, step in zip(objects.samplers, self._positions, strict=True):
                    if sampler.step == step:
                        sampler.advance()
                objects.steps += 1
        finally:
            self._is_in_step = False
            keeper.leave_step()
        reporter.report(self._path, objects.steps, self._busy.end_step())

    def _keeper_between_steps(self, method: str) -> "Replicated | Sharded":
        if self._keeper is None:
            raise RuntimeError(f"call restore() before {method}()")
        if self._is_in_step:
            raise RuntimeError(f"{method}() was called inside a step")
        return self._keeper

    def _before_optimizer_step(self) -> None:
        if not (self._keeper and self._is_in_step):
            raise RuntimeError("the optimizer must step inside `with state.step()`")
        self._keeper.begin_update()
