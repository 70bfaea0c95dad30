"""Gives each rank its share of a save, from the pieces that the ranks' pods have between them.

A rank reads what its own pod has, and is sent the rest, one tensor at a time.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist

from . import group
from .objects import Objects, Snapshot, is_shard
from .pieces import Box, Piece, Pieces, Place, Save, box_of


def read(
    save: Save, pieces: Pieces, held: Sequence[set[int]], objects: Objects, gloo: Any
) -> Snapshot:
    """Every rank calls it. `held` has, for each rank, the numbers of the pieces in its pod."""
    me = group.rank()
    here = {number: pieces.open(save, number) for number in held[me]}
    senders = [_sender(number, held) for number in range(save.size)]
    rest = group.broadcast(here[0].rest if senders[0] == me else None, senders[0])

    places: dict[int, dict[str, Place]] = {}
    for some in group.gather({n: it.places for n, it in here.items() if senders[n] == me}):
        places |= some
    layout = {key: (it.shape, it.dtype) for key, it in (rest.tensors | places[0]).items()}
    tensors = objects.allocate(layout)
    for key, (shape, _) in layout.items():
        if tensors[key].shape != shape:
            now = tuple(tensors[key].shape)
            raise ValueError(f"{key} was saved with the shape {tuple(shape)}, and now has {now}")
    wanted = group.gather({key: box_of(it) for key, it in tensors.items()})

    exchange = _Exchange(here, held, senders, gloo)
    with torch.no_grad():
        for key, tensor in tensors.items():
            share = tensor.to_local() if is_shard(tensor) else tensor
            if (whole := rest.tensors.get(key)) is not None:
                share.copy_(_cut(whole, box_of(whole), wanted[me][key]))
                continue
            # With hybrid sharding, several pieces have the same box.
            saved: dict[Box, list[int]] = {}
            for number in range(save.size):
                saved.setdefault(places[number][key].box, []).append(number)
            exchange.fill(key, share, layout[key][1], saved, [it[key] for it in wanted])
    return Snapshot(save.steps, rest.pickles, tensors)


class _Exchange:
    def __init__(
        self, here: Mapping[int, Piece], held: Sequence[set[int]], senders: list[int], gloo: Any
    ) -> None:
        self._here, self._held, self._senders, self._gloo = here, held, senders, gloo

    def fill(
        self,
        key: str,
        share: torch.Tensor,
        dtype: torch.dtype,
        saved: Mapping[Box, list[int]],
        wanted: Sequence[Box],
    ) -> None:
        me, pending, parts = group.rank(), [], []
        for box, numbers in saved.items():
            first, sender = numbers[0], self._senders[numbers[0]]
            for rank in range(len(wanted)) if sender == me else ():
                part = _overlap(box, wanted[rank])
                if part is not None and self._held[rank].isdisjoint(numbers):
                    data = _bytes(_cut(self._here[first].shards[key], box, part))
                    pending.append(dist.isend(data, rank, self._gloo, tag=first))
            if (part := _overlap(box, wanted[me])) is None:
                continue
            if own := self._held[me].intersection(numbers):
                data = _cut(self._here[min(own)].shards[key], box, part)
            else:
                data = torch.empty(_shape(part), dtype=dtype, device="cpu")
                pending.append(dist.irecv(_bytes(data), sender, self._gloo, tag=first))
            parts.append((part, data))
        for work in pending:
            work.wait()
        if sum(math.prod(_shape(part)) for part, _ in parts) != share.numel():
            raise ValueError(f"State cannot restore {key}: its saved shards do not tile it")
        for part, data in parts:
            _cut(share, wanted[me], part).copy_(data)


def _sender(number: int, held: Sequence[set[int]]) -> int:
    """The ranks of a pod divide its pieces among them."""
    holders = [rank for rank, numbers in enumerate(held) if number in numbers]
    return holders[number % len(holders)]


def _overlap(one: Box, other: Box) -> Box | None:
    box = tuple((max(a, c), min(b, d)) for (a, b), (c, d) in zip(one, other, strict=True))
    return box if all(start < end for start, end in box) else None


def _shape(box: Box) -> list[int]:
    return [end - start for start, end in box]


def _cut(tensor: torch.Tensor, box: Box, part: Box) -> torch.Tensor:
    """A view of `part`, in a tensor that holds `box`."""
    return tensor[tuple(slice(a - at, b - at) for (at, _), (a, b) in zip(box, part, strict=True))]


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Gloo does not take every type."""
    return tensor.contiguous().view(-1).view(torch.uint8)
