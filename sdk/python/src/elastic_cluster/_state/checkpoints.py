"""The directory on disk, in the format of torch.distributed.checkpoint."""

import pickle
import time
import warnings
from pathlib import Path
from typing import Any

from .objects import Objects, Snapshot
from .periodic import Periodic
from .versions import Versions

# Holds all but the tensors.
KEY = "elastic-cluster"
FORMAT = 1

warnings.filterwarnings("ignore", r"torch\.distributed is disabled", module="torch|elastic_cluster")


class Checkpoints(Versions, Periodic):
    def __init__(self, directory: Path, interval: float) -> None:
        Versions.__init__(self, directory, keep=2)
        Periodic.__init__(self, interval)

    def count_from_newest(self) -> None:
        """Or a job that restarts more often than the interval would never write."""
        self._began = time.monotonic() - self.age()

    def write(self, snapshot: Snapshot, draft: Path, process_group: Any = None) -> None:
        """Takes a snapshot on the CPU. With a group, all of its ranks write their shards."""
        import torch.distributed.checkpoint as dcp

        rest = pickle.dumps({"format": FORMAT, "pickles": snapshot.pickles}, protocol=4)
        try:
            dcp.save(
                {**snapshot.tensors, KEY: rest},
                # Copying ahead waits for the GPU, which may be stuck in a collective.
                storage_writer=dcp.FileSystemWriter(draft, per_thread_copy_ahead=0),
                planner=dcp.DefaultSavePlanner(dedup_save_to_lowest_rank=True),
                process_group=process_group,
                no_dist=process_group is None,
            )
            if process_group is None or process_group.rank() == 0:
                self.publish(draft, snapshot.steps)
        except (Exception, dcp.CheckpointException) as error:
            self.discard(draft)
            # The writer of a later step takes this draft away.
            if self.newest() < snapshot.steps:
                raise OSError(f"writing {self.path(snapshot.steps)}: {_cause(error)}") from error

    def read(self, steps: int, objects: Objects) -> Snapshot:
        """Only this rank's part of what is sharded, and with no collective."""
        import torch.distributed.checkpoint as dcp

        try:
            reader = dcp.FileSystemReader(self.path(steps))
            items = reader.read_metadata().state_dict_metadata
            layout = {
                key: (it.size, it.properties.dtype) for key, it in items.items() if key != KEY
            }
            loaded: dict[str, Any] = {**objects.allocate(layout), KEY: b""}
            dcp.load(loaded, storage_reader=reader, no_dist=True)
            rest = pickle.loads(loaded.pop(KEY))
            if rest["format"] != FORMAT:
                raise ValueError(f"it has format {rest['format']}, and this package reads {FORMAT}")
        except (Exception, dcp.CheckpointException) as error:
            advice = "If it is damaged, move it away to go back to the one before"
            raise OSError(f"reading {self.path(steps)}: {_cause(error)}. {advice}") from error
        return Snapshot(steps, rest["pickles"], loaded)


def _cause(error: BaseException) -> str:
    """One line, since status shows only that. A CheckpointException has each rank's error."""
    for error_of_rank, _ in getattr(error, "failures", {}).values():
        return repr(error_of_rank)
    return repr(error)
