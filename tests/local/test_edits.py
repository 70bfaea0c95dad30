"""Editing the file of a running cluster."""

import json
from contextlib import closing

from harness.processes import free_port
from local.harness import Run, per_shard, with_shards

COUNTER = """
trap 'echo saved >"$EC_CHECKPOINT_FILE"; note stop; exit' TERM
note start "of=$EC_SHARD_COUNT found=$(cat "$EC_CHECKPOINT_FILE") version=$VERSION"
idle
"""


def test_a_bad_or_immutable_edit_is_refused_by_field_while_the_cluster_runs_on(start):
    good = per_shard(count=2)
    run = start(good, COUNTER)
    run.wait_for_notes("start", 2)

    def with_spec(**spec):
        return json.dumps(good | {"spec": good["spec"] | spec})

    for text, refusal in [
        (with_spec(maxWorkers="many"), r"spec\.maxWorkers: "),
        (with_spec(minWorkers=9), "minWorkers must not be above maxWorkers"),
        (with_spec(process={"mode": "PerWorker"}), r"process\.mode is immutable"),
        (with_spec(shards={"count": 2, "key": "Modulo"}), r"shards\.key is immutable"),
        (json.dumps(good | {"metadata": {"name": "other"}}), "metadata: the name"),
        ("spec: [", "line 1"),
    ]:
        run.save(text)
        run.wait_for_output(f"the edit is refused.*{refusal}")
    assert run.settled(workers=1)["epoch"] == 1
    assert run.events() == ["start", "start"]

    run.save(with_spec(replicas=2))
    assert run.settled(workers=2)["epoch"] == 2


def test_a_reset_stops_every_old_shard_first_and_drops_the_checkpoints(start):
    run = start(per_shard(count=2, replicas=2), COUNTER)
    run.wait_for_notes("start", 2)

    run.edit(shards={"count": 3})
    run.wait_for_output("the edit is refused.*needs shards.resharding")
    run.edit(shards={"count": 3, "resharding": "Reset"})

    new = run.wait_for_notes("start", 5)[2:]
    assert run.events() == ["start"] * 2 + ["stop"] * 2 + ["start"] * 3
    assert {(note.of, note.found) for note in new} == {("3", "")}


def test_a_split_starts_each_shard_from_its_parents_checkpoint(start):
    run = start(per_shard(count=2), COUNTER.replace("echo saved", "echo $EC_SHARD"))
    run.wait_for_notes("start", 2)

    run.edit(shards={"count": 4, "resharding": "Split"})

    new = run.wait_for_notes("start", 6)[2:]
    assert sorted((note.shard, note.found) for note in new) == list(
        zip("0123", "0101", strict=True)
    )


def test_a_changed_template_replaces_the_worker_and_carries_its_checkpoint(start):
    cluster = per_shard()
    run = start(cluster, COUNTER)
    run.wait_for_notes("start")

    template = cluster["spec"]["template"]
    template["spec"]["containers"][0]["env"] = [{"name": "VERSION", "value": "2"}]
    run.edit(template=template)

    new = run.wait_for_notes("start", 2)[1]
    assert (new.version, new.found) == ("2", "saved")
    assert run.settled(workers=1)["failures"]["total"] == 0
    assert run.events() == ["start", "stop", "start"]


def test_a_routing_port_that_another_run_has_is_refused_at_the_start_and_in_an_edit(
    start, tmp_path
):
    def routed(port):
        return with_shards(count=1, routing={"port": port})

    taken, own = free_port(), free_port()
    start(routed(taken), "idle").wait_for_output("running demo")
    (tmp_path / "other").mkdir()

    with closing(Run(tmp_path / "other", routed(taken), "idle")) as refused:
        assert refused.exit_code() == 1
        assert f"spec.shards.routing.port: {taken} cannot be had" in refused.output()
    with closing(Run(tmp_path / "other", routed(own), "idle")) as other:
        other.wait_for_output("running demo")
        other.edit_shards(routing={"port": taken})
        other.wait_for_output(f"the edit is refused.* {taken} cannot be had")
