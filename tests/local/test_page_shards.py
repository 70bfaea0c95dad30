"""Finding shards on the live page of a real `local`: named, paused, ended, and very many."""

import re

from browser import ANNOUNCEMENT, PHONE
from local.harness import call, manifest, per_shard, with_shards

pytest_plugins = ["browser"]


def test_a_shard_is_found_by_name_and_by_pointing_though_numbers_have_a_gap(start, visit):
    names = ["acme", "globex-eu", "globex-us", "initech"]
    run = start(with_shards(2, names=names, paused=["initech"], standbys=1), "idle")
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1])
    detail = tab.expect("#shard-detail")
    tab.figure("Shards").to_have_text("3 of 4")

    run.edit_shards(names=names[1:])

    tab.figure("Shards").to_have_text("2 of 3")
    tab.expect("[data-shard-state=Paused]").to_have_text("1 paused")
    tab.expect("#figures").to_contain_text("1 paused, 2 with a standby")
    tab.column("Standbys").to_have_text([re.compile("^[012]$")] * 2)
    tab.expect("#figures .amiss").to_have_count(0)
    tab.page.hover("#map", position={"x": 5, "y": 5})
    held = r"Shard globex-eu is active on (demo-\d), with a standby on (?!\1)demo-\d"
    detail.to_contain_text(re.compile(held))
    for text, shown in [
        ("Init", "Shard initech is paused"),
        ("2", "Shard globex-us is active"),
        ("globex", "2 shards match."),
        ("acme", "No shard matches."),
    ]:
        tab.page.fill("#shard-search", text)
        detail.to_contain_text(shown)


def test_a_name_that_takes_anothers_number_is_not_shown_as_a_move(start, visit):
    run = start(with_shards(names=["acme"]), "idle")
    url = run.wait_for_output(ANNOUNCEMENT)[1]
    # Polls come only between the test's steps, so the page never sees the number vacant.
    tab = visit(url, lambda: call("GET", url + "overview.json")[1])
    tab.page.fill("#shard-search", "0")
    tab.expect("#shard-detail").to_contain_text("Shard acme is active")

    run.edit_shards(names=[])
    run.wait_for_shards(count=0)
    run.edit_shards(names=["globex"])
    run.wait_for_shards(active=1)

    tab.expect("#shard-detail").to_contain_text("Shard globex is active")
    tab.expect("#moves li").to_have_count(0)


def test_items_are_shown_as_queued_succeeded_or_failed_with_their_attempts(start, visit):
    names = ["a-bad", "b-good", "c-slow", "d-slow"]
    script = "case $EC_SHARD_NAME in *bad) exit 7 ;; *slow) idle ;; esac"
    run = start(with_shards(names=names, completion="OnSuccess", maxAttempts=1), script)

    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1])

    tab.expect("#shard-states button").to_have_text(
        ["1 active", "0 starting", "0 moving", "1 queued", "1 succeeded", "1 failed"]
    )
    tab.figure("Shards succeeded").to_have_text("1 of 4")
    tab.expect("#figures .amiss").to_contain_text(["1 running, 1 queued, 1 failed"])
    tab.page.click("[data-shard-state=Failed]")
    tab.expect("#shard-list li").to_have_text(["a-bad"])
    tab.page.click("#map", position={"x": 5, "y": 5})
    tab.expect("#shard-search").to_have_value("a-bad")
    tab.expect("#shard-detail").to_contain_text(re.compile("a-bad has failed.*1 failed attempt"))


def test_the_typed_shard_is_shown_wherever_the_pointer_is_or_else_that_there_is_none(start, visit):
    run = start(per_shard(count=4, replicas=2), "idle")
    run.settled(workers=2)
    holder = run.state()["workers"][0]
    shard = max(holder["shards"])
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1])
    detail = tab.expect("#shard-detail")
    tab.page.hover("#map", position={"x": 5, "y": 5})
    detail.to_contain_text("Shard 0 is")

    for text, shown in [
        (str(shard), f"Shard {shard} is active on {holder['name']}"),
        ("4", "No shard matches. The numbers are 0 to 3."),
    ]:
        tab.page.fill("#shard-search", text)
        detail.to_contain_text(shown)
        tab.page.hover("#map", position={"x": 6, "y": 6})
        detail.to_contain_text(shown)


def numbers_in(text):
    """Reads a list of numbers and ranges."""
    runs = [[int(end) for end in run.split("\N{EN DASH}")] for run in text.split(", ")]
    return [number for run in runs for number in range(run[0], run[-1] + 1)]


def is_dimmed(tab):
    read = """map => map.getContext('2d').getImageData(0, 0, map.width, map.height).data
        .some((value, index) => index % 4 === 3 && value === Math.round(0.14 * 255))"""
    return tab.page.locator("#map").evaluate(read)


def test_on_a_phone_a_workers_thousand_shards_are_text_and_so_are_their_moves(start, visit):
    cluster = manifest(replicas=2, process={"mode": "PerWorker"}, shards={"count": 2000})
    run = start(cluster, "idle")
    run.wait_for_shards(starting=2000)
    held = run.get("workers/demo-1")[1]["shards"]
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1], **PHONE)

    tab.page.tap("#worker-list [data-worker=demo-1]")

    holdings = tab.page.locator("#worker-detail .message")
    tab.expect("#worker-detail").to_contain_text("Holds 1,000 shards: ")
    assert numbers_in(holdings.text_content().split(": ")[1]) == sorted(held)
    assert is_dimmed(tab)
    tab.check_that_nothing_overflows()

    run.edit(minWorkers=1, replicas=1)

    tab.column("Worker").to_have_text(["demo-0"])
    tab.expect("#worker-detail").to_be_hidden()
    assert not is_dimmed(tab)
    tab.expect("#move-counts").to_have_text("1,000 done")
    tab.expect("#routes li").to_have_text(["1,000 shards demo-1 → demo-0"])
    read = "all => all.map(it => Number(it.dataset.shard))"
    listed = tab.page.locator("#moves [data-shard]").evaluate_all(read)
    for _ in range(19):
        tab.page.dispatch_event("#move-pages >> text=Next", "click")
        listed += tab.page.locator("#moves [data-shard]").evaluate_all(read)
    assert sorted(listed) == sorted(held)
    tab.check_that_nothing_overflows()
