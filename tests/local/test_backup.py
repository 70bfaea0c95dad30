"""`backup`, `restore` and `list`, against `local`."""

import base64
import json
from pathlib import Path

import pytest
import zstandard
from commands import Shell, table
from local.harness import per_shard, with_shards

WORK = """note start "from=$(cat "$EC_CHECKPOINT_FILE")"
trap 'printf saved >"$EC_CHECKPOINT_FILE"; exit' TERM
note ready; idle
"""
SAMPLE = Path(__file__).parent / "backup-1.json"


@pytest.fixture
def ec(tmp_path):
    return Shell(tmp_path, ("--local",))


def content(backup):
    """All but what a restore adds to the ledger, and the time."""
    backup = json.loads(backup)
    record = json.loads(zstandard.decompress(base64.b64decode(backup["ledger"].pop("payload"))))
    record["ledger"].pop("resetIsStale", None)
    return backup | {"time": None, "record": record}


def test_a_backup_of_a_run_that_has_ended_starts_from_its_checkpoints(start, ec, tmp_path):
    run = start(per_shard(), WORK)
    run.wait_for_notes("ready")
    run.edit(maxWorkers=3)
    run.wait_for_output("the edit is applied")
    assert run.stop() == 0
    (tmp_path / "backup.json").write_text(ec("backup demo"))
    (tmp_path / ".elastic-cluster").rename(tmp_path / "earlier")

    manifest = tmp_path / ec("restore backup.json").split()[-1]

    assert json.loads(manifest.read_text())["spec"]["maxWorkers"] == 3
    again = start(manifest.read_text(), WORK)
    assert vars(again.wait_for_notes("start", 2)[1])["from"] == "saved"
    assert "is running already" in ec.refusal("restore backup.json --overwrite")


def test_the_stored_sample_is_restored_whole_and_only_once_unless_told(ec, tmp_path):
    with SAMPLE.open() as sample, ec.start("restore -", stdin=sample) as restore:
        assert restore.wait() == 0

    assert ec.refusal(f"restore {SAMPLE}").endswith("exists; see --overwrite")
    ec(f"restore {SAMPLE} --overwrite")
    assert content(ec("backup demo")) == content(SAMPLE.read_text())


def test_a_reset_that_is_left_in_the_manifest_does_not_discard_a_restore(start, ec):
    ec(f"restore {SAMPLE}")

    run = start(with_shards(count=4, resharding="Reset"), WORK)

    assert {vars(it)["from"] for it in run.wait_for_notes("start", 2)} == {"saved"}
    run.wait_for_output("remove it and set it again")


def test_a_reset_that_is_set_between_two_runs_is_carried_out(start):
    run = start(per_shard(), WORK)
    run.wait_for_notes("ready")
    assert run.stop() == 0

    again = start(with_shards(count=2, resharding="Reset"), WORK)

    assert [vars(it)["from"] for it in again.wait_for_notes("start", 3)[1:]] == ["", ""]


def test_the_backup_of_a_suspended_cluster_is_suspended(start, ec):
    start(per_shard(), WORK).wait_for_notes("ready")

    ec("suspend demo")

    assert json.loads(ec("backup demo"))["resource"]["spec"]["suspend"] is True


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_backup_that_a_windows_shell_has_saved_is_the_same(ec, tmp_path, encoding):
    (tmp_path / "saved").write_text(SAMPLE.read_text(), encoding, newline="\r\n")

    ec("restore saved")

    assert content(ec("backup demo")) == content(SAMPLE.read_text())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "it has version 2"),
        ("ElasticClusterBackup", "List", "its kind is not"),
        ('"ElasticCluster"', '"Job"', "resource is not an ElasticCluster"),
        ('"name": "demo"', '"name": "../demo"', "resource.metadata.name"),
        ('"maxWorkers": 4', '"maxWorkers": "x"', "maxWorkers"),
        ('"maxWorkers": 4', '"maxWorkers": 0', "spec.maxWorkers"),
        ('"replicas"', '"replica"', "replica"),
        ('"payload": "', '"payload": "AAAA', "the ledger is damaged"),
        ('"formatVersion": 3', '"formatVersion": 99', "format 99"),
    ],
)
def test_a_backup_that_is_of_no_use_overwrites_nothing(ec, tmp_path, old, new, cause):
    ec(f"restore {SAMPLE}")
    before = {it: it.read_bytes() for it in (tmp_path / ".elastic-cluster").iterdir()}
    (tmp_path / "bad").write_text(SAMPLE.read_text().replace(old, new))

    assert cause in ec.refusal("restore bad --overwrite")
    assert {it: it.read_bytes() for it in (tmp_path / ".elastic-cluster").iterdir()} == before


def test_only_the_clusters_that_run_are_listed(start, ec, tmp_path):
    run = start(per_shard(2), "idle")
    run.settled(workers=1)
    (tmp_path / ".elastic-cluster" / "killed.url").write_text("http://127.0.0.1:1/")

    (row,) = table(ec("list"), "NAMESPACE")

    assert (row["NAME"], row["MODE"], row["WORKERS"]) == ("demo", "PerShard", "1/1")
    assert [it["name"] for it in ec.json("list")] == ["demo"]
    assert ec.refusal("backup other").endswith("has no state of other")
