"""One replica under torchft, set up as its train_ddp.py is.

train_torchft.py DIRECTORY MODEL SLEEP NAME ADDRESS LIGHTHOUSE HEARTBEAT_INTERVAL GLOO_TIMEOUT
"""

import signal
import sys
import threading
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torchft
from torchft.checkpointing.pg_transport import PGTransport

from benchmarks.training.workload import Log, learn, make_model, make_optimizer


def average(manager: Any, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """torchft's own hook waits too, and then fails an assertion if a peer has died meanwhile."""
    manager.allreduce(bucket.buffer()).wait()
    result = torch.futures.Future()
    result.set_result(bucket.buffer())
    return result


class DistributedDataParallel(torchft.DistributedDataParallel):  # type: ignore[misc]
    _comm_hook = staticmethod(average)


class Replica:
    def __init__(self, model: Any, address: str, lighthouse: str, timing: list[str]) -> None:
        heartbeat, gloo_timeout = (timedelta(seconds=float(it)) for it in timing)
        optimizer = make_optimizer(model)

        def load_state_dict(state: dict[str, Any]) -> None:
            model.load_state_dict(state["model"])
            optimizer.load_state_dict(state["optimizer"])

        # In place of the one that torchrun gives each replica.
        self._store = dist.TCPStore(address, 0, is_master=True, wait_for_workers=False)
        group = torchft.ProcessGroupGloo(timeout=gloo_timeout)
        self.manager = torchft.Manager(
            pg=group,
            min_replica_size=2,
            load_state_dict=load_state_dict,
            state_dict=lambda: {"model": model.state_dict(), "optimizer": optimizer.state_dict()},
            timeout=timedelta(seconds=30),
            checkpoint_transport=PGTransport(group, timedelta(seconds=10), torch.device("cpu")),
            rank=0,
            world_size=1,
            store_addr=address,
            store_port=self._store.port,
            hostname=address,
            lighthouse_addr=lighthouse,
            heartbeat_interval=heartbeat,
        )
        self.model = DistributedDataParallel(self.manager, model)
        self.optimizer = torchft.Optimizer(self.manager, optimizer)


def main(arguments: list[str]) -> None:
    directory, name, sleep, pod, address, lighthouse, *timing = arguments
    log, leaving = Log(Path(directory), pod), threading.Event()
    # torchft has no call for leaving. Going between two steps at least spoils none.
    signal.signal(signal.SIGTERM, lambda *_: leaving.set())
    replica = Replica(make_model(name), address, lighthouse, timing)
    manager, quorum, age = replica.manager, 0, 0

    while not leaving.is_set():
        committed = manager.batches_committed()
        learn(name, replica.model, replica.optimizer, float(sleep))
        if manager.errored() or manager.batches_committed() == committed:
            continue
        age = age + 1 if manager._quorum_id == quorum else 0
        quorum = manager._quorum_id
        # One that is catching up has no rank, and is not counted.
        rank = manager.participating_rank()
        size = manager.num_participants()
        log.step(manager.current_step(), age, -1 if rank is None else rank, size, quorum)


if __name__ == "__main__":
    main(sys.argv[1:])
