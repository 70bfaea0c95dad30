"""What a shard starts from after a crash or the loss of its pod."""

from local.shard_state import Service
from waiting import wait_for


def go_on_without_a_commit(holder):
    holder.write(data=b"torn", later=b"")
    assert holder.call("PUT", "checkpoint", b"later") == (204, b"")


def test_a_crashed_process_goes_back_to_its_version_and_the_checkpoint_of_that_moment(start):
    service = Service(start, replicas=1)
    service.first.write(data=b"whole")
    assert not service.first.commit(b"then")
    go_on_without_a_commit(service.first)

    service.first.crash()

    again = service.next_holder()
    assert (again.found, again.checkpoint) == ({"data": b"whole"}, b"then")
    assert again.call("GET", "checkpoint") == (200, b"then")


def test_a_killed_pods_shard_runs_on_its_standby_from_the_last_version_twice_over(start):
    service = Service(start, replicas=3, standbys=1)
    holder = service.first
    for content in (b"first", b"second"):
        holder.write(data=content)
        holder.checkpoint_file.write_bytes(content)
        wait_for(holder.commit)
        row = service.wait_for_row(lambda it: len(it.get("copies", [])) == 2)
        assert set(row["copies"]) == {holder.worker, row["standby"]}
        go_on_without_a_commit(holder)

        holder.kill_pod()

        holder = service.next_holder()
        assert holder.worker == row["standby"]
        assert (holder.found, holder.checkpoint) == ({"data": content}, content)
    assert service.events("StateLost") == []


def test_with_no_standby_a_killed_pods_state_is_lost_and_an_event_says_so(start):
    service = Service(start)
    service.first.write(data=b"whole")
    assert not service.first.commit(b"then")
    go_on_without_a_commit(service.first)
    service.wait_for_row(lambda it: it.get("copies"))

    service.first.kill_pod()

    heir = service.next_holder()
    assert (heir.found, heir.checkpoint) == ({}, b"later")
    assert "shard 0" in service.wait_for_event("StateLost")


def test_a_lone_worker_reports_that_it_has_no_standby_and_copies_to_a_newcomer(start):
    service = Service(start, replicas=1, standbys=1)
    service.first.write(data=b"whole")
    assert not service.first.commit()
    wait_for(lambda: "NoStandby" in service.ec("status demo -o json"))

    service.run.edit(replicas=2)

    service.wait_for_row(lambda it: len(it.get("copies", [])) == 2)
    wait_for(lambda: "NoStandby" not in service.ec("status demo -o json"))


def test_after_a_refused_version_the_last_good_one_counts(start):
    service = Service(start, process={"state": {"maxSize": "4Mi"}}, standbys=1)
    holder = service.first
    holder.write(data=b"good")
    assert holder.commit(b"then")

    holder.write(data=b"".join(bytes([it]) * (1 << 18) for it in range(12)))
    status, problem = holder.call("POST", "state-directory/commit?wait=true", b"later")
    assert (status, problem["code"]) == (422, "state-refused")
    assert "process.state.maxSize" in problem["detail"]
    holder.kill_pod()

    heir = service.next_holder()
    assert (heir.found, heir.checkpoint) == ({"data": b"good"}, b"then")


def test_a_stop_whose_version_is_refused_is_told_as_a_loss(start):
    service = Service(start, replicas=1)
    service.first.write(data=b"good")
    service.first.commit()
    service.first.write(data=b"later")
    (service.first.directory / "out").symlink_to("../secret")

    service.edit_shards(paused=[0])

    assert "shard 0" in service.wait_for_event("StateLost")
    service.edit_shards(paused=[])
    assert service.next_holder().found == {"data": b"good"}
