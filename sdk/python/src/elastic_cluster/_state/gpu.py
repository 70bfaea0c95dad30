"""A GPU runs behind the script, and NCCL blocks its stream where gloo would block the script."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist


class Gpu:
    def __init__(self, device: torch.device) -> None:
        if os.environ.get("TORCH_NCCL_ASYNC_ERROR_HANDLING") == "2":
            raise ValueError(
                "State refuses TORCH_NCCL_ASYNC_ERROR_HANDLING=2, under which the optimizer would"
                " step with the gradients of an all-reduce that failed"
            )
        self._device = device
        self._aside, self._whole = torch.cuda.Stream(device), torch.cuda.Event()

    def await_collectives(self) -> None:
        """So that no update is queued, and no step counted, behind one that may hang or fail."""
        torch.cuda.current_stream(self._device).synchronize()
        # NCCL's watchdog aborts a collective, which frees the stream, before it ends the process.
        backend = dist.group.WORLD._get_backend(self._device)
        can_tell = backend.name() == "nccl" and hasattr(backend, "get_error")
        if can_tell and (error := backend.get_error().name) != "SUCCESS":
            raise RuntimeError(f"NCCL error: a collective of this step has failed with {error}")

    def mark_whole(self) -> None:
        """The state is whole once the GPU has done what is queued so far."""
        self._whole.record(torch.cuda.current_stream(self._device))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Copies made here wait for the last mark, and not for what is stuck behind it."""
        with torch.cuda.device(self._device), torch.cuda.stream(self._aside):
            self._aside.wait_event(self._whole)
            yield
