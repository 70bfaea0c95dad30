"""Who is measured."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.training.jobs import Job, Operator, Torchrun, Work
from benchmarks.training.torchft_jobs import Timing, TorchftForks, TorchftPods

OWN_STORE = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
SHORT_WAITS = ["last_call_timeout=1", "keep_alive_interval=1"]


class Contender(NamedTuple):
    make_job: Callable[[Work], Job]
    keeps_state: bool = False
    # For half a minute or more, when a pod is missing.
    sleeps: bool = False
    # Scenarios that would say nothing about it.
    skips: tuple[str, ...] = ()


def torchft(timing: Timing) -> Contender:
    def make_job(work: Work) -> Job:
        # Where the benchmark admits a newcomer, the time that it takes to start is no pause.
        return TorchftForks(work, timing) if work.is_gated else TorchftPods(work, timing)

    return Contender(make_job, keeps_state=True, skips=("start", "crash"))


def torchrun(rendezvous: list[str], environment: dict[str, str]) -> Contender:
    make_job = partial(Torchrun, rendezvous=rendezvous, environment=environment)
    return Contender(make_job, sleeps=not rendezvous)


CONTENDERS = {
    "elastic-cluster": Contender(partial(Operator, preload=True, state=True), keeps_state=True),
    "torchft": torchft(Timing()),
    "torchft-1s": torchft(Timing(1, quorum_tick=0.01, gloo_timeout=1)),
    "torchft-0.1s": torchft(Timing(0.1, heartbeat_interval=0.02, quorum_tick=0.01, gloo_timeout=1)),
    "preload": Contender(partial(Operator, preload=True, state=False)),
    "cold": Contender(partial(Operator, preload=False, state=False)),
    "torchrun-tuned": torchrun(SHORT_WAITS, OWN_STORE),
    "torchrun-workaround": torchrun([], OWN_STORE),
    "torchrun": torchrun([], {}),
}
