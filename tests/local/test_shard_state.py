"""A shard's state directory through planned changes: moves, drains, pauses and a new count."""

import os

import pytest
from local.shard_state import Service, other
from waiting import wait_for


def test_50_mb_that_were_never_committed_arrive_through_a_drain(start):
    service = Service(start)
    cache = os.urandom(50_000_000)
    service.first.write(cache=cache, small=b"text")

    service.ec(f"drain demo {service.first.worker}")

    found = service.next_holder().found
    assert (sorted(found), found["cache"] == cache) == (["cache", "small"], True)
    assert service.events("StateLost") == []
    assert service.run.state()["failures"]["total"] == 0


def test_a_shard_that_comes_back_finds_what_it_last_had_and_no_file_of_its_earlier_stay(start):
    service = Service(start)
    service.first.write(kept=b"1", deleted=b"1")

    second = service.move(service.first)
    second.write(kept=b"2")
    (second.directory / "deleted").unlink()
    third = service.move(second)
    (third.directory / "kept").unlink()

    assert (third.worker, third.found) == (service.first.worker, {"kept": b"2"})
    assert service.move(third).found == {}


@pytest.mark.parametrize("size", [5 << 10, 6 << 20])
def test_a_checkpoint_file_over_the_limit_is_reported_and_travels_in_planned_moves(start, size):
    service = Service(start, checkpointIntervalSeconds=1)
    checkpoint = os.urandom(size)
    service.first.checkpoint_file.write_bytes(checkpoint)
    wait_for(lambda: "CheckpointTooLarge" in service.ec("status demo -o json"))

    second = service.move(service.first)
    # This one leaves the file as it found it.
    third = service.move(second)
    third.checkpoint_file.write_bytes(b"fits")

    assert [it.checkpoint == checkpoint for it in (second, third)] == [True, True]
    assert second.found == {}
    assert service.move(third).checkpoint == b"fits"


def test_a_paused_shard_keeps_its_state_through_a_drain(start):
    service = Service(start)
    service.first.write(data=b"kept")
    service.first.checkpoint_file.write_bytes(b"7")
    service.edit_shards(paused=[0])
    service.wait_for_row(lambda it: it["state"] == "Paused" and it.get("copies"))

    service.ec(f"drain demo {service.first.worker}")
    wait_for(lambda: not service.first.directory.parent.exists())
    service.edit_shards(paused=[])

    resumed = service.next_holder()
    assert (resumed.found, resumed.checkpoint) == ({"data": b"kept"}, b"7")


def test_a_split_gives_each_child_a_copy_of_its_own(start):
    service = Service(start, replicas=1)
    service.first.write(data=b"parent")

    service.edit_shards(count=4, resharding="Split")

    children = service.next_holders(4)
    assert [it.found for it in children] == [{"data": b"parent"}] * 4
    for child in children:
        child.write(data=b"%d" % child.shard)
    service.run.edit(replicas=2)
    for moved in service.next_holders(2):
        assert moved.found == {"data": b"%d" % moved.shard}


def test_a_reset_discards_every_version(start):
    service = Service(start, standbys=1)
    service.first.write(data=b"old")
    assert service.first.commit(b"7")

    service.edit_shards(count=2, resharding="Reset")

    assert [(it.found, it.checkpoint) for it in service.next_holders(2)] == [({}, b"")] * 2


def test_a_name_never_finds_the_files_of_the_last_name_with_its_number(start):
    service = Service(start, names=["acme"], standbys=1)
    service.first.write(secret=b"acme's")
    assert service.first.commit(b"7")

    service.edit_shards(names=[])
    assert "acme" in service.wait_for_event("StateLost")
    service.run.state(lambda state: not any(it.get("shards") for it in state["workers"]))
    service.edit_shards(names=["globex"])

    newcomer = service.next_holder()
    assert (newcomer.name, newcomer.shard) == ("globex", service.first.shard)
    for holder in (newcomer, service.move(newcomer)):
        assert (holder.found, holder.checkpoint) == ({}, b"")


def test_a_move_is_cancelled_if_the_directory_cannot_be_copied_ahead(start):
    service = Service(start)
    service.first.write(data=b"kept")
    service.first.commit()
    service.wait_for_row(lambda it: it.get("copies"))
    (service.first.directory / "out").symlink_to("../secret")

    service.ec.refusal(f"move demo 0 {other(service.first)}")

    assert "points outside the directory" in service.wait_for_event("StateRefused")
    assert len(service.run.notes("start")) == 1
