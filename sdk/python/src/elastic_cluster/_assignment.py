"""What the agent tells a process. Fields that a later agent adds are ignored."""

from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Coordinator:
    worker: str
    pod: str
    address: str
    term: int | None
    """None until its predecessor has let go."""
    original: str


@dataclass(frozen=True)
class Grant:
    shard: int | None
    """None for the coordinator's role."""
    token: int
    confirmed: bool
    revoked: bool
    remaining_seconds: float | None
    """How long it may be acted on if nothing more is heard. None for no limit."""
    name: str | None = None
    state_directory: Path | None = None


@dataclass(frozen=True)
class Move:
    """A shard that is about to come here, or whose standby this worker is."""

    shard: int
    id: int
    prepared: bool
    name: str | None = None
    state_directory: Path | None = None
    checkpoint: bytes | None = None
    standby: bool = False


@dataclass(frozen=True)
class GlobalState:
    value: Any
    term: int
    """That of the coordinator that published it."""
    active_workers: int
    time: str
    """In RFC 3339."""


@dataclass(frozen=True)
class Assignment:
    """`rank` and `world_size` count workers, where RANK and WORLD_SIZE count processes."""

    version: int
    worker: str
    state: str
    group: str
    epoch: int
    world_size: int
    rank: int | None
    position: int | None
    coordinator: Coordinator | None
    shard_count: int
    key: str | None
    """How keys map to shards: `shards.key`."""
    grants: tuple[Grant, ...]
    moves: tuple[Move, ...]
    global_state: GlobalState | None


def parse_assignment(it: dict[str, Any]) -> Assignment:
    return Assignment(
        version=it["version"],
        worker=it["worker"],
        state=it["state"],
        group=it["group"],
        epoch=it["epoch"],
        world_size=it["worldSize"],
        rank=it.get("rank"),
        position=it.get("position"),
        coordinator=_parse_coordinator(it["coordinator"]) if "coordinator" in it else None,
        shard_count=it["shardCount"],
        key=it.get("key"),
        grants=tuple(map(_parse_grant, it["grants"])),
        moves=tuple(map(_parse_move, it.get("prepare", ()))),
        global_state=parse_global_state(it["globalState"]) if "globalState" in it else None,
    )


def parse_global_state(it: dict[str, Any]) -> GlobalState:
    return GlobalState(it["value"], it["term"], it["activeWorkers"], it["time"])


def parse_path(text: str | None) -> Path | None:
    return Path(text) if text else None


def _parse_coordinator(it: dict[str, Any]) -> Coordinator:
    return Coordinator(it["worker"], it["pod"], it["address"], it.get("term"), it["original"])


def _parse_grant(it: dict[str, Any]) -> Grant:
    remaining = it["remainingMilliseconds"] / 1000 if "remainingMilliseconds" in it else None
    return Grant(
        shard=it.get("shard"),
        token=it["token"],
        confirmed=it["confirmed"],
        revoked=it["revoked"],
        remaining_seconds=remaining,
        name=it.get("name"),
        state_directory=parse_path(it.get("stateDirectory")),
    )


def _parse_move(it: dict[str, Any]) -> Move:
    return Move(
        shard=it["shard"],
        id=it["move"],
        prepared=it["prepared"],
        name=it.get("name"),
        state_directory=parse_path(it.get("stateDirectory")),
        checkpoint=b64decode(it["checkpoint"]) if it.get("checkpoint") else None,
        standby=it.get("standby", False),
    )
