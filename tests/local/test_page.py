"""The live page of a real `local`, as Chromium shows it."""

import re
import sys

from browser import ANNOUNCEMENT, MARKUP
from local.harness import call, manifest, per_shard

pytest_plugins = ["browser"]

# A shard stops only when the test lets it, so that a move can be seen under way.
RELUCTANT = "trap 'await release; exit' TERM; idle"

RAISES = f"""
import os, time
while not os.path.exists("fail"):
    time.sleep(0.05)
raise ValueError({MARKUP!r})
"""


def address(run):
    return run.wait_for_output(ANNOUNCEMENT)[1]


def colour_of_first_shard(tab):
    """Left of the middle, where a cell has its holder's colour and no label."""
    read = "map => [...map.getContext('2d').getImageData(2, 22, 1, 1).data]"
    return tab.page.locator("#map").evaluate(read)


def colour_of_worker(tab, name):
    read = """tag => {
        const pen = new OffscreenCanvas(1, 1).getContext('2d');
        pen.fillStyle = getComputedStyle(tag, '::before').backgroundColor;
        pen.fillRect(0, 0, 1, 1);
        return [...pen.getImageData(0, 0, 1, 1).data];
    }"""
    return tab.page.locator(f"#workers [data-worker={name}]").evaluate(read)


def test_the_page_shows_workers_succession_shards_and_load(start, visit):
    cluster = per_shard(count=4, replicas=2)
    cluster["spec"]["shards"]["balance"] = {"by": "Load"}
    run = start(cluster, "idle")
    workers = sorted(run.settled(workers=2)["workers"], key=lambda it: it["position"])
    names = [it["name"] for it in workers]
    holder, other = (it["name"] for it in sorted(workers, key=lambda it: it["shards"]))

    tab = visit(address(run))

    tab.expect("h1").to_have_text("Running 2 workers in epoch 1")
    tab.figure("Shards").to_have_text("4 of 4")
    tab.figure("Coordinator").to_have_text(names[0])
    tab.expect("#succession .worker").to_have_text(names)
    tab.column("Worker").to_have_text(names)
    tab.column("State").to_have_text(["Active", "Active"])
    tab.column("Shards").to_have_text(["2", "2"])
    tab.column("CPU").to_have_text([re.compile(r"^\d+%$")] * 2)
    tab.expect("#events").to_contain_text("from 0 to 2")
    tab.expect("#stale").to_be_hidden()

    tab.page.hover("#map", position={"x": 5, "y": 5})
    tab.expect("#shard-detail").to_contain_text(f"Shard 0 is active on {holder}")
    assert colour_of_first_shard(tab) == colour_of_worker(tab, holder)
    assert colour_of_first_shard(tab) != colour_of_worker(tab, other)


def test_a_move_is_shown_while_it_is_under_way_and_afterwards(start, visit):
    run = start(per_shard(count=2), RELUCTANT)
    run.settled(workers=1)
    tab = visit(address(run))
    tab.figure("Shards").to_have_text("2 of 2")

    run.edit(replicas=2)

    tab.expect("[data-shard-state=Moving]").to_have_text("1 moving")
    tab.expect("#moves li").to_have_text(re.compile(r"^under wayshard \d demo-0 → demo-1$"))
    tab.expect("h1 .phase").to_have_text("Rescaling")

    run.touch("release")

    tab.expect("#moves li").to_have_text(re.compile(r"^[\d:]{8}shard \d demo-0 → demo-1$"))
    tab.column("Shards").to_have_text(["1", "1"])
    tab.expect("#timeline .rescale").to_contain_text(["0 → 1", "1 → 2"])


def test_a_failure_is_shown_and_markup_from_workers_stays_text(start, visit):
    tolerance = {"maxConsecutiveFailures": 1, "onExceeded": "Degrade"}
    command = [sys.executable, "-c", RAISES]
    cluster = manifest(command, process={"mode": "PerRank"}, tolerance=tolerance)
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": "EC_ATTRIBUTES", "value": f"<i>zone={MARKUP}"}]
    run = start(cluster)
    tab = visit(address(run))
    tab.column("Attributes").to_have_text(f"<i>zone={MARKUP}")
    tab.expect("#shards").to_be_hidden()
    tab.expect("#timeline .failure").to_have_count(0)

    run.touch("fail")

    tab.expect("#troubles .Degraded").to_contain_text(MARKUP)
    tab.expect("#events").to_contain_text(f"ValueError: {MARKUP}")
    tab.expect("#timeline .failure >> nth=0").to_contain_text(MARKUP)
    tab.expect("#figures").to_contain_text("ProcessExited on demo-0")
    tab.check_that_markup_stayed_text()


def test_the_page_says_when_it_is_no_longer_live_and_keeps_what_it_knew(start, visit):
    run = start(manifest(), "idle")
    tab = visit(address(run))
    tab.expect_health("Running", "good")

    run.process.kill()

    tab.expect("#stale").to_contain_text(re.compile("Not live.*does not answer"))
    tab.expect_health("Not live", "idle")
    tab.column("Worker").to_have_text(["demo-0"])
    tab.page.close()
    tab.excuse_failed_polls()


def test_the_page_is_only_for_reading_and_only_under_its_secret(start):
    run = start(manifest(), "idle")
    url = address(run)
    run.settled(workers=1)
    origin, secret, _ = url.rsplit("/", 2)

    for file in ("", "page.js", "overview.json"):
        assert call("GET", url + file)[0] == 200
        assert call("POST", url + file, b"{}")[0] == 405
        for wrong in ("", secret[:-1] + "/", secret + "0/"):
            assert call("GET", f"{origin}/{wrong}{file}")[0] == 404
    assert call("GET", f"{origin}/last.json")[0] == 404
