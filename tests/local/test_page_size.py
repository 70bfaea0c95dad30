"""The live page at its limits. The binary serves the page, and the test answers its polls."""

import re
from datetime import datetime, timezone

import pytest
from browser import ANNOUNCEMENT, MARKUP
from local.harness import call, per_shard
from waiting import wait_for

pytest_plugins = ["browser"]

WORKERS, SHARDS = 1000, 16_384


def held_by(index, token=1):
    return {"state": "Active", "worker": f"demo-{index}", "pod": f"demo-{index}-1", "token": token}


@pytest.fixture
def small(start):
    """The page's address, and a real overview of one worker with one shard."""
    run = start(per_shard(), "idle")
    url = run.wait_for_output(ANNOUNCEMENT)[1]

    def once_running():
        _, overview = call("GET", url + "overview.json")
        return overview.get("headline", "").startswith("Running") and overview

    return url, wait_for(once_running)


@pytest.fixture
def large(small, visit):
    """The tab, and the overview that it is shown, which a test may change."""
    url, overview = small
    (worker,), (shard,) = overview["workers"], overview["shards"]
    overview["workers"] = [
        worker
        | {"name": f"demo-{index}", "pod": f"demo-{index}-1", "position": index + 1}
        | {"attributes": {"rack": f"r{index // 10:02}"}, "cpuPercent": index % 70}
        for index in range(WORKERS)
    ]
    overview["shards"] = [shard | held_by(it % WORKERS) | {"shard": it} for it in range(SHARDS)]
    tab = visit(url, lambda: overview | {"time": datetime.now(timezone.utc).isoformat()})
    tab.expect("#pages p").to_have_text("1 to 50 of 1,000 workers")
    return tab, overview


def test_troubled_workers_come_first_and_any_other_can_be_found(large):
    tab, overview = large
    overview["workers"][700]["cpuPercent"] = 95
    overview["workers"][900]["state"] = "Failed"

    tab.expect("#workers tbody tr >> nth=0").to_contain_text("demo-900Failed")
    tab.expect("#workers tbody tr >> nth=1").to_contain_text("demo-700Overloaded")
    assert tab.page.locator("*").count() < 2 * WORKERS

    tab.page.click("#pages >> text=Next")
    tab.expect("#pages p").to_have_text("51 to 100 of 1,000 workers")
    tab.page.fill("#filter", "rack=r42")
    tab.page.select_option("#order", "Highest CPU")
    tab.column("Worker").to_have_text([f"demo-{index}" for index in range(429, 419, -1)])
    tab.page.click("[data-worker-state=Failed]")
    tab.expect("#worker-list").to_have_text("No worker matches.")


def test_a_move_between_two_polls_is_seen_and_the_reader_keeps_their_place(large):
    tab, overview = large
    tab.page.fill("#shard-search", "16383")
    tab.page.click("#shard-detail .worker")
    tab.expect("#workers .selected .worker").to_have_text("demo-383")
    rows = tab.page.locator("#worker-list")
    rows.evaluate("rows => { rows.scrollTop = 300 }")
    rows.locator("code").nth(15).evaluate("text => getSelection().selectAllChildren(text)")

    overview["shards"][16_383] |= held_by(7, token=2)
    for worker in overview["workers"]:
        worker["cpuPercent"] += 1

    tab.expect("#moves li").to_have_text(re.compile(r"^[\d:]{8}shard 16383 demo-383 → demo-7$"))
    tab.expect("#shard-detail").to_contain_text(re.compile("active on demo-7.*came from demo-383"))
    tab.expect("#workers .selected .worker").to_have_text("demo-383")
    assert rows.evaluate("rows => rows.scrollTop") == 300
    assert tab.page.evaluate("getSelection().toString()") == "rack=r01"


def test_a_shards_details_have_its_restarts_last_failure_last_move_and_checkpoint(small, visit):
    url, overview = small
    overview["time"] = "2030-01-01T12:00:00Z"
    overview["shards"][0] |= {
        "restarts": 3,
        "lastFailure": {"time": "2030-01-01T11:55:00Z", "message": MARKUP},
        "lastMove": {"time": "2030-01-01T11:00:00Z", "from": "demo-7-1"},
        "checkpointBytes": 12,
        "checkpointTime": "2030-01-01T11:59:20Z",
    }
    tab = visit(url, lambda: overview, timezone_id="UTC")

    tab.page.fill("#shard-search", "0")

    for fact in (
        "3 restarts",
        "checkpoint of 12 B, 40 s old",
        "came from pod demo-7-1 at 11:00:00",
        f"Last failure, 5 min ago: {MARKUP}",
    ):
        tab.expect("#shard-detail").to_contain_text(fact)
    tab.check_that_markup_stayed_text()


def test_a_cluster_with_nothing_yet_fits_a_telephone(small, visit):
    url, overview = small
    overview |= {"headline": "Pending: starting", "status": {}}
    overview |= {"workers": [], "shards": [], "events": [], "notes": ["long" * 50]}

    tab = visit(url, lambda: overview, viewport={"width": 360, "height": 640}, color_scheme="dark")

    tab.expect(".empty").to_have_text(
        ["No workers.", "Nobody is in line.", "No epoch has begun.", "No events."]
    )
    tab.expect("#notes").to_have_text("long" * 50)
    tab.expect("#stale").to_be_hidden()
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
