"""Shards with names: adding and removing one, its variables, a pause, and where a name works."""

import json
from contextlib import closing

import pytest
from commands import Shell, column, table
from local.application import Application
from local.harness import Run, with_shards
from local.router import KEY_HEADER, SERVE, Router
from waiting import wait_for, wait_to_match

NAMES = ["acme", "globex", "initech"]

# Each stop leaves the shard's name as its checkpoint.
TENANT = """
trap 'printf %s "$EC_SHARD_NAME" >"$EC_CHECKPOINT_FILE"; note stop "name=$EC_SHARD_NAME"; exit' TERM
note start "name=$EC_SHARD_NAME found=$(cat "$EC_CHECKPOINT_FILE") rate=$RATE" \
    "count=${EC_SHARD_COUNT-unset}"
idle
"""


@pytest.fixture
def run(start):
    run = start(with_shards(replicas=2, names=NAMES), TENANT)
    run.settled(workers=2)
    run.wait_for_notes("start", len(NAMES))
    return run


def story(run):
    """What happened after the first three had started."""
    return [f"{it.event} {it.name}" for it in run.notes()[len(NAMES) :]]


def conditions(ec):
    return {it["type"]: it for it in ec.json("status demo")["status"]["conditions"]}


def rate(value):
    return [{"name": "RATE", "value": value}]


def test_a_tenant_comes_and_goes_alone_and_the_next_in_its_place_starts_empty(run):
    first = {it.name: it for it in run.notes("start")}
    assert {(it.found, it.count) for it in first.values()} == {("", "unset")}

    run.edit_shards(names=["hooli", *NAMES])
    assert run.wait_for_notes("start", 4)[-1].shard == "3"
    run.edit_shards(names=["hooli", "acme", "initech"])
    run.wait_for_shards(count=3, active=3)
    run.edit_shards(names=["hooli", "acme", "initech", "umbrella"])

    newcomer = run.wait_for_notes("start", 5)[-1]
    assert (newcomer.shard, newcomer.found) == (first["globex"].shard, "")
    run.settled(workers=2)
    assert story(run) == ["start hooli", "stop globex", "start umbrella"]


def test_a_name_that_is_replaced_in_one_edit_gets_its_checkpoint_back_when_it_returns(run):
    run.edit_shards(names=["acme", "umbrella", "initech"])
    run.wait_for_notes("stop")
    assert run.wait_for_notes("start", 4)[-1].found == ""

    run.edit_shards(names=[*NAMES, "umbrella"])

    back = run.wait_for_notes("start", 5)[-1]
    assert (back.name, back.found) == ("globex", "globex")


def test_checkpoints_go_by_name_when_the_list_is_edited_between_two_runs(run, start):
    assert run.stop() == 0

    again = start(with_shards(names=["umbrella", "initech", "acme"]), TENANT)

    found = {it.name: it.found for it in again.wait_for_notes("start", 6)[3:]}
    assert found == {"umbrella": "", "initech": "initech", "acme": "acme"}


def test_a_change_of_variables_restarts_that_shard_alone(run):
    run.edit_shards(env={"globex": rate("10")})
    changed = run.wait_for_notes("start", 4)[-1]
    run.edit_shards(env={"globex": rate("10"), "acme": rate("20")})
    other = run.wait_for_notes("start", 5)[-1]

    assert (changed.rate, changed.found, other.rate) == ("10", "globex", "20")
    assert run.settled(workers=2)["failures"]["total"] == 0
    assert story(run) == ["stop globex", "start globex", "stop acme", "start acme"]


def test_a_paused_shard_stops_alone_leaves_the_cluster_ready_and_goes_on_later(run, ec):
    run.edit_shards(paused=["globex"])

    run.wait_for_notes("stop")
    run.wait_for_shards(count=3, active=2, paused=1, unowned=0)
    (row,) = (it for it in ec.json("shards demo") if it["name"] == "globex")
    assert (row["state"], row.get("worker")) == ("Paused", None)
    wait_to_match(lambda: conditions(ec), {"Ready": {"status": "True"}})

    run.edit_shards(paused=[])

    assert run.wait_for_notes("start", 4)[-1].found == "globex"
    assert run.settled(workers=2)["failures"]["total"] == 0
    assert story(run) == ["stop globex", "start globex"]


def test_a_shard_without_a_name_is_paused_by_its_number(start):
    run = start(with_shards(count=3, paused=[1]), TENANT)

    run.wait_for_shards(active=2, paused=1)

    assert sorted(it.shard for it in run.wait_for_notes("start", 2)) == ["0", "2"]


def test_a_mistyped_name_in_paused_or_env_is_reported_and_stops_nothing(run, ec):
    for typo, edit in [("globx", {"paused": ["globx"]}), ("acne", {"env": {"acne": rate("1")}})]:
        run.edit_shards(**{"paused": [], "env": {}} | edit)
        wait_for(lambda typo=typo: typo in conditions(ec)["Degraded"]["message"])
        assert conditions(ec)["Degraded"]["reason"] == "UnknownShard"

    run.edit_shards(env={})

    wait_to_match(lambda: conditions(ec), {"Degraded": {"status": "False"}})
    assert story(run) == []


def test_a_wrong_edit_is_refused_by_name_while_the_shards_run_on(run):
    for shards, refusal in [
        ({"names": [*NAMES, "Hooli_Inc"]}, "Hooli_Inc"),
        ({"names": [*NAMES, "globex"]}, "globex"),
        ({"names": [*NAMES, "2024"]}, "2024"),
        ({"count": 3}, "immutable"),
        ({"names": NAMES, "completion": "OnSuccess"}, "completion is immutable"),
    ]:
        run.edit(shards=shards)
        run.wait_for_output(f"the edit is refused.*{refusal}")

    run.settled(workers=2)
    assert story(run) == []


def test_a_name_that_would_put_a_checkpoint_over_the_limit_is_not_added(start, ec):
    run = start(with_shards(names=["acme"]), 'head -c 4096 /dev/zero >"$EC_CHECKPOINT_FILE"; idle')
    wait_for(lambda: run.get("shards/acme/checkpoint")[0] == 200)
    others = [f"tenant-{number}" for number in range(2, 66)]

    run.edit_shards(names=["acme", *others], paused=others)

    refused = wait_to_match(lambda: conditions(ec), {"Stalled": {"reason": "ReshardingRefused"}})
    assert "tenant-65 is not added" in refused["Stalled"]["message"]
    run.wait_for_shards(count=64, active=1)


def test_a_cluster_can_begin_with_no_name_and_lose_its_last(start):
    run = start(with_shards(names=[]), TENANT)
    run.settled(workers=1)

    run.edit_shards(names=["acme"])
    run.wait_for_notes("start")
    run.edit_shards(names=[])

    run.wait_for_notes("stop")
    run.wait_for_shards(count=0)
    assert run.settled(workers=1)["failures"]["total"] == 0


def test_the_commands_take_and_show_names_though_numbers_have_a_gap(run, ec):
    run.edit_shards(names=["globex", "initech"])
    run.wait_for_shards(count=2, active=2)
    run.settled(workers=2)
    (row,) = (it for it in ec.json("shards demo") if it["name"] == "initech")
    (target,) = {"demo-0", "demo-1"} - {row["worker"]}

    assert ec(f"move demo initech {target}").endswith(f"runs shard initech on {target}\n")

    moved = wait_for(lambda: [it for it in run.notes("start") if it.found == "initech"])[-1]
    assert moved.worker == target
    assert column(ec("shards demo"), "SHARD", "NAME") == ["globex", "initech"]
    assert table(ec("shards demo"), "SHARD")[1]["WORKER"] == target
    assert "acme" in ec.refusal("move demo acme demo-0")


def test_output_and_failures_carry_the_name(start):
    script = """echo hello; echo '{"rows": 1}'; [ "$EC_SHARD_NAME" = globex ] || idle; exit 7"""
    run = start(with_shards(names=["acme", "globex"]), script)

    run.wait_for_output(r"\| \[shard acme\] hello\n")
    line = json.loads(run.wait_for_output(r"\| (\{.*acme.*\})\n")[1])
    assert line == {"shard": "acme", "rows": 1}
    last = run.state(lambda state: state["failures"]["total"])["failures"]["last"]
    assert (last["shardName"], last["exitCode"]) == ("globex", 7)


@pytest.fixture(scope="module")
def routed(tmp_path_factory):
    """Two shards that run, one that is paused, and a gap in their numbers."""
    router = Router()
    names = ["3a", "acme", "globex", "initech"]
    cluster = router.manifest(
        "PerShard", 2, {"keyHeader": KEY_HEADER}, names=names, paused=["globex"]
    )
    with closing(Run(tmp_path_factory.mktemp("names"), cluster, SERVE)) as run:
        run.wait_for_shards(active=3)
        run.edit_shards(names=["3a", "globex", "initech"])
        run.wait_for_shards(count=3, active=2, paused=1)
        rows = Shell(run.directory, ("--local",)).json("shards demo")
        yield run, router, {it["name"]: str(it["shard"]) for it in rows}


@pytest.mark.parametrize("name", ["3a", "initech"])
def test_a_request_finds_a_shard_by_its_name_as_a_path_a_key_or_a_header(routed, name):
    run, router, numbers = routed

    for answer in (
        router.call(f"/shards/{name}/x"),
        router.call(f"/shards/{numbers[name]}/x"),
        router.call(f"/keys/{name}/x"),
        router.call("/x", headers={KEY_HEADER: name}),
    ):
        assert (answer.ok()["process"], answer.ok()["path"]) == (numbers[name], "/x")
        assert answer.received("elastic-cluster-shard-name") == [name]
    assert str(run.get(f"route?key={name}")[1]["shard"]) == numbers[name]


def test_a_caller_cannot_choose_the_name_that_the_process_is_told(routed):
    _, router, _ = routed

    answer = router.call("/keys/3a/", headers={"Elastic-Cluster-Shard-Name": "initech"})

    assert answer.received("elastic-cluster-shard-name") == ["3a"]


@pytest.mark.parametrize("name", ["hooli", "acme"], ids=["never there", "removed"])
def test_a_name_that_no_shard_has_is_not_found(routed, name):
    run, router, _ = routed

    wait_for(lambda: router.call(f"/shards/{name}/").status == 404)
    assert router.call(f"/keys/{name}/").refusal == (404, "not-found")
    assert router.call("/", headers={KEY_HEADER: name}).refusal == (404, "not-found")
    assert run.get(f"route?key={name}")[0] == 404


def test_a_paused_shard_is_unavailable_and_left_out_of_all(routed):
    _, router, numbers = routed

    refused = router.call("/keys/globex/")
    results = router.call("/all/").ok()["results"]

    assert refused.refusal == (503, "shard-unavailable")
    assert b"paused" in refused.body
    assert [(it["name"], str(it["shard"]), it["status"]) for it in results] == [
        (name, numbers[name], 200) for name in ("3a", "initech")
    ]


def test_the_local_api_and_the_coordination_api_take_a_name(routed):
    run, _, numbers = routed
    *_, note = (it for it in run.notes("start") if it.shard == numbers["initech"])
    process = Application(note)

    assert process.grants()[int(note.shard)]["name"] == "initech"
    assert process.call("PUT", "shards/initech/checkpoint", b"7")[0] == 204
    assert run.get("shards/initech/checkpoint") == (200, {"checkpoint": "Nw=="})
    assert process.call("PUT", "shards/hooli/checkpoint", b"7")[0] in (404, 409)
