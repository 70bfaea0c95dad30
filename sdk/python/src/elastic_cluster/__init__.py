"""For programs that run under the elastic-cluster agent. Only the names below are public."""

from ._assignment import Assignment, Coordinator, GlobalState, Grant, Move
from ._calls import (
    assignment,
    global_state,
    publish_global_state,
    report_metrics,
    report_ready,
)
from ._handles import Commit, Leadership, Preparation, Shard, current_shard
from ._progress import report_progress
from ._sampler import ElasticSampler
from ._state import State
from ._stop import StopSignal
from ._transport import AgentError, AgentUnreachable, Refused
from ._worker import Worker

__all__ = [
    "AgentError",
    "AgentUnreachable",
    "Assignment",
    "Commit",
    "Coordinator",
    "ElasticSampler",
    "GlobalState",
    "Grant",
    "Leadership",
    "Move",
    "Preparation",
    "Refused",
    "Shard",
    "State",
    "StopSignal",
    "Worker",
    "assignment",
    "current_shard",
    "global_state",
    "publish_global_state",
    "report_metrics",
    "report_progress",
    "report_ready",
]
