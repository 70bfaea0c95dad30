"""What a pod holds for its next ranks, in EC_STATE_DIR."""

import os
import sys
import uuid
import zipfile
from pathlib import Path

import torch

from .._transport import log
from .objects import Snapshot
from .versions import LEFT_OVER, Versions

FILE = "state.pt"
# The agent links such a file into a version, and does not copy it.
READ_ONLY = 0o444


def pod_directory(checkpoints: Path | None, *, is_sharded: bool) -> Path | None:
    if not (directory := os.environ.get("EC_STATE_DIR")):
        return None
    # A command may train several things in turn.
    name = uuid.uuid5(uuid.NAMESPACE_OID, repr((sys.argv[0], str(checkpoints)))).hex
    kind, other = ("sharded", "replicated") if is_sharded else ("replicated", "sharded")
    if checkpoints is None and any(Path(directory, f"{other}-{name}").glob("step-*")):
        raise ValueError(
            f"the pods hold {other} state, and this model is {kind}: only a State with a"
            " directory can change from one to the other"
        )
    return Path(directory, f"{kind}-{name}")


class Held(Versions):
    """Replicated state, as one plain file that is not synced, since the restart waits for it."""

    @classmethod
    def of_this_pod(cls, checkpoints: Path | None) -> "Held | None":
        if not (directory := pod_directory(checkpoints, is_sharded=False)):
            return None
        held = cls(directory, keep=1)
        held._keep_newest_whole()
        return held

    def _keep_newest_whole(self) -> None:
        """The pod may have inherited the steps and drafts of several others."""
        has_one = False
        for _, path in reversed(self._list("step")):
            if has_one:
                self.discard(path)
            elif not (has_one := zipfile.is_zipfile(path / FILE)):
                log.warning("dropping %s, which is damaged", path)
                self.discard(path)
        for _, path in self._list(LEFT_OVER):
            self.discard(path)

    def write(self, snapshot: Snapshot, draft: Path) -> None:
        # Nothing reads the checksums, and they take most of the time.
        checks = torch.serialization.get_crc32_options()
        torch.serialization.set_crc32_options(False)
        try:
            torch.save((snapshot.pickles, snapshot.tensors), draft / FILE)
            (draft / FILE).chmod(READ_ONLY)
            self.publish(draft, snapshot.steps)
        except (OSError, RuntimeError):
            self.discard(draft)
            # The writer of a later step takes this draft away.
            if self.newest() < snapshot.steps:
                raise
        finally:
            torch.serialization.set_crc32_options(checks)

    def read(self, steps: int) -> Snapshot:
        """Its tensors are mapped, and read only as they are used."""
        return Snapshot(steps, *torch.load(self.path(steps) / FILE, mmap=True, weights_only=True))
