"""Named, paused and ended shards on the live page of a real `local`."""

import re

from browser import ANNOUNCEMENT
from local.harness import call, with_shards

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
    tab.page.click("#map", position={"x": 5, "y": 5})
    tab.expect("#shard-search").to_have_value("a-bad")
    tab.expect("#shard-detail").to_contain_text(re.compile("a-bad has failed.*1 failed attempt"))
