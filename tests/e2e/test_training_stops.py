"""Ranks get the time to save before a planned stop, and are stopped when they hang."""

import time

from e2e.support import manifests
from e2e.support.cluster import Cluster
from e2e.support.history import Run
from waiting import poll


def touch(cluster: Cluster, rank: Run, file: str) -> None:
    cluster.wait_for_pods(int(rank.given))
    cluster.namespace.kubectl("exec", rank.pod, "--container=work", "--", "touch", file)


def savers(cluster: Cluster, ranks: list[Run]) -> list[str]:
    """The pods that finished saving at the end of this epoch."""
    runs = [run for run in cluster.history().runs() if run.token == ranks[0].token]
    return sorted(run.pod for run in runs if run.exit_code == 0)


def test_a_slow_checkpoint_finishes_before_a_resize_and_an_eviction_but_not_past_the_grace(
    cluster, nodes
):
    grace = 15
    spec = manifests.ranks(2) | {"template": manifests.template("saver", SAVE_SECONDS="7")}
    spec["process"]["stopGraceSeconds"] = grace
    cluster.apply(spec | {"minWorkers": 2})
    two = cluster.wait_for_ranks(2)

    cluster.scale(3)
    three = cluster.wait_for_ranks(3)
    assert savers(cluster, two) == sorted(rank.pod for rank in two)

    leader, stubborn, evicted = three
    touch(cluster, stubborn, "/tmp/stubborn")
    asked = time.time()
    cluster.namespace.evict(evicted.pod)
    after = poll(
        "the next epoch",
        lambda: [run for run in cluster.history().runs(asked) if run.token > leader.token],
    )

    assert savers(cluster, three) == sorted([leader.pod, evicted.pod])
    ended = max(run.last for run in cluster.history().runs() if run.token == leader.token)
    assert max(ended, asked + grace) < after[0].first
    assert cluster.wait_for_ready(3)["failures"]["total"] == 0


def test_a_step_that_stops_rising_is_a_hang_and_a_slow_first_step_is_not(cluster):
    # An action takes at least 0.2 s, so this many outlast the timeout.
    timeout, slow = 5, 35
    spec = manifests.ranks(2) | {"template": manifests.template("stepper", SLOW_ACTIONS=str(slow))}
    spec["process"]["progressTimeoutSeconds"] = timeout
    cluster.apply(spec | {"minWorkers": 2})
    _, victim = cluster.wait_for_ranks(2)

    poll("steps that rise", lambda: cluster.history() and len(victim.actions) > 2 * slow)
    assert cluster.wait_for_ready(2)["failures"]["total"] == 0

    touch(cluster, victim, "/tmp/hang")
    status = cluster.wait_for_status("a charge", lambda it: it["failures"]["total"])

    last = status["failures"]["last"]
    assert (last["worker"], last["reason"]) == (victim.worker, "ProgressStalled")
    assert cluster.wait_for_ranks(2, after_epoch=victim.token)[1].pod == victim.pod


def test_state_directories_pass_between_pods_after_a_kill_and_to_a_new_template(cluster, nodes):
    def spec(version: str) -> dict:
        it = manifests.ranks(2) | {"template": manifests.template("heir", VERSION=version)}
        it["process"]["state"] = {"maxSize": "16Mi", "medium": "Memory"}
        return it | {"minWorkers": 2}

    def found(ranks: list[Run]) -> set[str]:
        runs = [run for run in cluster.history().runs() if run.token == ranks[0].token]
        return {
            name for run in runs if run.duty.startswith("found") for name in run.given.split(",")
        }

    cluster.apply(spec("1"))
    cluster.wait_for_pods(2)
    _, victim = cluster.wait_for_ranks(2)

    nodes.kill(cluster.namespace.pod(victim.pod))
    second = cluster.wait_for_ranks(2, after_epoch=victim.token)
    assert f"first-{victim.pod}" in found(second)

    cluster.apply(spec("2"))
    third = cluster.wait_for_ranks(2, after_epoch=second[0].token)
    assert {rank.pod for rank in second}.isdisjoint(rank.pod for rank in third)
    assert found(third) >= {f"first-{victim.pod}", *(f"last-{rank.pod}" for rank in second)}
