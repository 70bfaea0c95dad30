"""Collectives on the default process group, which also work in a process that has none."""

import os
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from .._stop import collective_device
from .objects import Objects, Snapshot

T = TypeVar("T")


def size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def gather(value: T) -> list[T]:
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def any_rank(*flags: bool) -> list[bool]:
    if size() == 1:
        return list(flags)
    votes = torch.tensor(flags, dtype=torch.int32, device=collective_device())
    dist.all_reduce(votes)
    return list(map(bool, votes.tolist()))


def meet(objects: Objects, offer: T) -> tuple[str, list[T]]:
    """Checks that the ranks keep the same things. Returns a name for this run, and all offers."""
    if size() == 1 and int(os.environ.get("WORLD_SIZE") or 1) > 1:
        raise RuntimeError("there are several ranks: call init_process_group() before restore()")
    digest = uuid.uuid5(uuid.NAMESPACE_OID, repr(objects.outline()))
    runs, digests, offers = zip(*gather((uuid.uuid4().hex, digest, offer)), strict=True)
    if len(set(digests)) > 1:
        raise ValueError(
            "the ranks gave State different objects or models, as in pipeline parallelism:"
            " it keeps only what is replicated, or sharded as DTensors"
        )
    return runs[0], list(offers)


def collectives() -> int:
    """How many this rank has begun, or 0 with a backend that does not count."""
    try:
        return int(dist.group.WORLD._get_sequence_number_for_group())
    except (AttributeError, RuntimeError):
        return 0


def spread(snapshot: Snapshot | None, holders: Sequence[int]) -> Snapshot:
    """Gives every rank the snapshot that the holders have."""
    lacking = sorted(set(range(size())) - set(holders))
    # For a pair of ranks, NCCL would have to make new connections.
    if lacking and (len(lacking) > len(holders) or collective_device() != "cpu"):
        return broadcast(snapshot if rank() == holders[0] else None, holders[0])
    for holder, peer in zip(holders, lacking, strict=False):
        if rank() == holder:
            _move(snapshot, partial(dist.send_object_list, dst=peer), partial(dist.isend, dst=peer))
        elif rank() == peer:
            receive = partial(dist.recv_object_list, src=holder)
            snapshot = _move(None, receive, partial(dist.irecv, src=holder))
    assert snapshot
    return snapshot


def broadcast(snapshot: Snapshot | None, source: int) -> Snapshot:
    """Gives every rank the source's snapshot, on the CPU."""
    if snapshot and size() == 1:
        return snapshot
    device = collective_device()

    def move_bytes(data: torch.Tensor) -> Any:
        if device == "cpu":
            return dist.broadcast(data, source, async_op=True)
        if rank() == source:
            return dist.broadcast(data.to(device), source)
        dist.broadcast(staged := torch.empty_like(data, device=device), source)
        data.copy_(staged)

    return _move(snapshot, partial(dist.broadcast_object_list, src=source), move_bytes)


def _move(
    snapshot: Snapshot | None,
    move_objects: Callable[[list[Any]], object],
    move_bytes: Callable[[torch.Tensor], Any],
) -> Snapshot:
    """Sends the snapshot, or receives one if there is none."""
    header: list[Any] = [snapshot and _header(snapshot)]
    move_objects(header)
    if snapshot is None:
        steps, pickles, layout = header[0]
        tensors = {key: torch.empty(shape, dtype=kind, device="cpu") for key, shape, kind in layout}
        snapshot = Snapshot(steps, pickles, tensors)
    # As bytes, since no backend takes every type.
    pending = [
        move_bytes(it.contiguous().view(-1).view(torch.uint8))
        for it in filter(torch.numel, snapshot.tensors.values())
    ]
    for work in filter(None, pending):
        work.wait()
    return snapshot


def _header(
    it: Snapshot,
) -> tuple[int, dict[str, bytes], list[tuple[str, torch.Size, torch.dtype]]]:
    return it.steps, it.pickles, [(key, t.shape, t.dtype) for key, t in it.tensors.items()]
