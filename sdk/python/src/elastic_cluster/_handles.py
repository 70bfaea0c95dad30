"""What callbacks are given. Each call names its token, so it cannot act on a later grant."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from ._assignment import parse_path
from ._progress import reporter
from ._transport import Refused, call, encode, fetch


@dataclass(frozen=True)
class Commit:
    """What came of `Shard.commit`."""

    version: int | None
    """None if there was nothing to keep."""
    copied: bool
    """Whether the standby has it, so that it would survive the loss of this pod."""


@dataclass(eq=False)
class Shard:
    """One grant of a shard to this process."""

    id: int
    token: int
    """Higher for each new holder, for outside systems to check."""
    checkpoint: bytes | None = None
    """Where to start from: the last that was stored."""
    stopping: Event = field(default_factory=Event, repr=False)
    """Set by a `Worker` as soon as the work must end, even while `start` runs."""
    name: str | None = None
    """With `shards.names`."""
    state_directory: Path | None = None
    """Files that follow the shard. None beside a sidecar."""
    ended: bool = field(default=False, init=False)
    """Whether the agent has taken a call of `complete` or `fail`."""

    def store_checkpoint(self, checkpoint: bytes) -> None:
        """Returns once it is stored, and would survive the loss of this pod."""
        call("PUT", f"shards/{self.id}/checkpoint", checkpoint, token=self.token)
        self.checkpoint = checkpoint

    def commit(self, checkpoint: bytes | None = None, *, wait: bool = False) -> Commit:
        """Makes a version of the state directory, in which nothing may change meanwhile.

        Whoever starts from that version gets this checkpoint, or else the last that was stored.
        With `wait`, returns when the standby has the version or cannot get it: see `copied`.
        """
        path, waits = f"shards/{self.id}/state-directory/commit", "true" if wait else None
        # It takes as long as reading the files does.
        answer = call("POST", path, checkpoint, timeout=None, wait=waits, token=self.token)
        self.checkpoint = checkpoint or self.checkpoint
        made = json.loads(answer)
        return Commit(made["version"], made["copied"])

    def complete(self, checkpoint: bytes | None = None) -> None:
        """Says that the work has ended for good, and returns once that is stored."""
        self._end("complete", checkpoint)
        self.checkpoint = checkpoint or self.checkpoint

    def fail(self, message: str) -> None:
        """Says that this attempt has ended and failed, and returns once that is stored."""
        self._end("fail", message.encode(errors="replace"))

    def take_permit(self) -> None:
        """Waits until `shards.startPermits` lets this shard start."""
        call("POST", f"shards/{self.id}/permit", timeout=None, token=self.token)

    def report_load(
        self, load: float | None = None, *, latency_milliseconds: float | None = None
    ) -> None:
        """`load` is the percent of one worker's capacity that this shard takes."""
        report = {"load": load, "latencyMilliseconds": latency_milliseconds}
        body = encode({name: float(value) for name, value in report.items() if value is not None})
        call("PUT", f"shards/{self.id}/load", body, token=self.token)

    def report_progress(self, step: int) -> None:
        """As the function of this name, for this shard alone."""
        reporter.report(f"shards/{self.id}/progress", step)

    def _end(self, action: str, body: bytes | None) -> None:
        try:
            call("POST", f"shards/{self.id}/{action}", body, token=self.token)
        except Refused as refusal:
            # The agent goes on reporting what it could not store yet.
            self.ended |= refusal.code == "unavailable"
            raise
        else:
            self.ended = True
        finally:
            if self.ended:
                self.stopping.set()


@dataclass(eq=False)
class Leadership:
    """One grant of the coordinator's role to this process."""

    term: int
    """Higher for each new coordinator, for outside systems to check."""
    stopping: Event = field(default_factory=Event, repr=False)
    """Set as soon as the work must end, even while `start_leading` runs."""

    def publish_global_state(self, value: object) -> None:
        """As the function of this name, but refused once this term has ended."""
        call("PUT", "state", encode(value), token=self.term)


@dataclass(eq=False)
class Preparation:
    """A shard that may come here. Its holder still runs it, and a `Worker` keeps this current."""

    shard: int
    cancelled: Event = field(default_factory=Event, repr=False)
    """Set, even while `prepare` runs, once the move is off or the shard cannot wait for it."""
    name: str | None = None
    state_directory: Path | None = None
    """Only to be read. It changes as versions arrive."""
    checkpoint: bytes | None = None
    standby: bool = False
    """Whether the shard comes only if its holder fails, which may be never."""


def current_shard() -> Shard | None:
    """The shard that this process was started for under PerShard, and otherwise None."""
    if not os.environ.get("EC_SHARD"):
        return None
    shard, token = int(os.environ["EC_SHARD"]), int(os.environ["EC_SHARD_TOKEN"])
    return Shard(
        shard,
        token,
        fetch(f"shards/{shard}/checkpoint", token=token),
        name=os.environ.get("EC_SHARD_NAME") or None,
        state_directory=parse_path(os.environ.get("EC_STATE_DIR")),
    )
