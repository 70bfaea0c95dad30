"""Sharded state in a pod's directory: one file, a piece, for each rank of each save.

A piece never changes and its name is never used again, so pods' directories can be merged.
"""

import os
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import torch

from .._transport import log
from .held import READ_ONLY
from .objects import Snapshot, Tensors, is_shard

NAME = re.compile(r"step-(\d+)-(\w{32})-rank-(\d+)-of-(\d+)\.pt")

# The start and the end in each dimension.
Box = tuple[tuple[int, int], ...]


class Save(NamedTuple):
    """After a rollback, another run may save the same step at another size."""

    steps: int
    run: str
    size: int


class Place(NamedTuple):
    """Where a shard lies in its tensor."""

    shape: torch.Size
    dtype: torch.dtype
    box: Box


class Piece(NamedTuple):
    places: dict[str, Place]
    shards: Tensors
    # What is not sharded. Only rank 0's piece has it.
    rest: Snapshot


# The ranks whose pieces of each save a pod has.
Inventory = dict[Save, set[int]]


class Pieces:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory

    def inventory(self) -> Inventory:
        found: Inventory = {}
        for name in filter(None, map(NAME.fullmatch, os.listdir(self.directory))):
            if zipfile.is_zipfile(path := self.directory / name[0]):
                found.setdefault(_save(name), set()).add(int(name[3]))
            else:
                log.warning("dropping %s, which is damaged", path)
                path.unlink(missing_ok=True)
        return found

    def write(self, save: Save, rank: int, snapshot: Snapshot) -> None:
        """Takes a snapshot on the CPU. It is not synced, since the pod ends with its machine."""
        sharded = {key: it for key, it in snapshot.tensors.items() if is_shard(it)}
        places = {key: (it.shape, it.dtype, box_of(it)) for key, it in sharded.items()}
        shards = {key: it.to_local() for key, it in sharded.items()}
        plain = {key: it for key, it in snapshot.tensors.items() if key not in sharded}
        rest = (snapshot.pickles, plain) if rank == 0 else ({}, {})
        path = self._path(save, rank)
        draft = path.with_name(f".draft-{path.name}")
        try:
            torch.save((places, shards, rest), draft)
            draft.chmod(READ_ONLY)
            draft.rename(path)
        except (OSError, RuntimeError) as error:
            draft.unlink(missing_ok=True)
            raise OSError(f"writing {path}: {error!r}") from error

    def open(self, save: Save, rank: int) -> Piece:
        """Its tensors are mapped, and read only as they are used."""
        places, shards, rest = torch.load(self._path(save, rank), mmap=True, weights_only=True)
        places = {key: Place(*it) for key, it in places.items()}
        return Piece(places, shards, Snapshot(save.steps, *rest))

    def drop_all_but(self, saves: Collection[Save | None]) -> bool:
        """Returns whether there was any. Drafts go too, so no rank of the pod may be writing."""
        names = {it: NAME.fullmatch(it) for it in os.listdir(self.directory)}
        others = [it for it, name in names.items() if not name or _save(name) not in saves]
        for it in others:
            (self.directory / it).unlink()
        return bool(others)

    def _path(self, save: Save, rank: int) -> Path:
        return self.directory / f"step-{save.steps}-{save.run}-rank-{rank}-of-{save.size}.pt"


def box_of(tensor: torch.Tensor) -> Box:
    """The part of it that this rank has, as torch.distributed.checkpoint finds it."""
    if not is_shard(tensor):
        return tuple((0, it) for it in tensor.shape)
    (chunk,) = tensor.__create_chunk_list__()
    return tuple((at, at + size) for at, size in zip(chunk.offsets, chunk.sizes, strict=True))


def _save(name: re.Match[str]) -> Save:
    return Save(int(name[1]), name[2], int(name[4]))
