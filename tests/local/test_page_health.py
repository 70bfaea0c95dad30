"""The live page of a real `local` never looks better than things are, and tells how a run ended."""

import os
import re
import signal

import pytest
from browser import ANNOUNCEMENT
from local.harness import manifest, per_shard

pytest_plugins = ["browser"]

RANKS = {"mode": "PerRank"}


def address(run):
    return run.wait_for_output(ANNOUNCEMENT)[1]


def expect_the_end(tab):
    """A page that knows of the end does not go on to call itself stale."""
    tab.expect("#clock").to_contain_text("The run ended at")
    tab.page.clock.run_for(10_000)
    tab.expect("#stale").to_be_hidden()
    tab.excuse_failed_polls()


@pytest.mark.parametrize(
    ("code", "word", "tone", "reason"),
    [(0, "Succeeded", "good", "all the work has finished"), (7, "Failed", "bad", "with code 7")],
)
def test_a_jobs_outcome_and_its_reason_outlast_the_run(start, visit, code, word, tone, reason):
    cluster = manifest(replicas=2, process=RANKS, tolerance={"maxConsecutiveFailures": 1})
    run = start(cluster, f"await end; exit {code}")
    tab = visit(address(run), has_clock=True)
    tab.expect_health("Running", "good")
    # No poll can see the end, as in a tab in the background, whose timers are slowed.
    tab.stop_clock()

    run.touch("end")

    assert run.exit_code() == min(code, 1)
    tab.expect_health(word, tone)
    tab.expect("h1").to_contain_text(reason)
    expect_the_end(tab)


def test_a_slow_ctrl_c_is_shown_as_stopping_and_then_as_stopped(start, visit):
    run = start(per_shard(), "trap 'await release; exit' TERM; note start; idle")
    tab = visit(address(run), has_clock=True)
    tab.expect_health("Running", "good")
    run.wait_for_notes("start")

    run.press_ctrl_c()

    tab.expect_health("Stopping", "busy")
    tab.expect("h1").to_contain_text("Ctrl-C again kills them")

    run.touch("release")

    assert run.exit_code() == 0
    tab.expect_health("Stopped", "idle")
    expect_the_end(tab)


def test_more_tabs_than_a_browser_has_connections_are_all_live(start, chromium):
    run = start(manifest(), "idle")
    with chromium.new_context() as window:
        for _ in range(7):
            page = window.new_page()
            page.goto(address(run))
            page.locator("h1 .phase:text-is('Running')").wait_for()


@pytest.mark.parametrize("mode", ["PerShard", "PerWorker", "PerRank"])
def test_processes_that_crash_at_their_start_never_look_well(start, visit, mode):
    spec = {"process": {"mode": mode}, "tolerance": {"maxConsecutiveFailures": 100}}
    spec |= {"shards": {"count": 2}} if mode == "PerShard" else {}
    run = start(manifest(**spec), "exit 3")
    run.state(lambda state: state["failures"]["total"])

    tab = visit(address(run))
    watch = """badge => {
        window.tones = new Set([badge.className]);
        new MutationObserver(() => tones.add(badge.className)).observe(badge, {attributes: true});
    }"""
    tab.page.locator("h1 .phase").evaluate(watch)

    tab.expect_health("Failing", "bad")
    tab.figure("Failures").to_have_text(re.compile(r"([3-9]|\d\d) in a row"))
    assert "phase good" not in tab.page.evaluate("[...tones]")


def test_a_dead_worker_whose_place_is_held_is_not_counted_nor_coordinator(start, visit, tmp_path):
    stability = {"windowSeconds": 0, "replacementWaitSeconds": 600}
    cluster = manifest(replicas=3, stability=stability)
    # No pod can start in a directory that is gone, so the place stays empty.
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    home = tmp_path / "home"
    home.symlink_to(tmp_path)
    container["workingDir"] = str(home)
    run = start(cluster, "note start; idle")
    run.wait_for_notes("start", 3)
    dead = run.settled(workers=3)["coordinator"]
    tab = visit(address(run))
    tab.figure("Workers").to_have_text("3 of 3")

    home.unlink()
    os.kill(run.agent_of(dead["pod"]), signal.SIGKILL)

    tab.figure("Workers").to_have_text("2 of 3")
    tab.expect("#figures").to_contain_text("1 failed, 1 place held")
    tab.figure("Coordinator").to_have_text("none")
    tab.expect("#succession li >> nth=0").to_have_text(f"1{dead['worker']}failed")
    tab.expect("#timeline svg").to_have_attribute("aria-label", "Workers over time: 0, 3, 2")
    tab.expect("h1 .phase.good").to_have_count(0)


def test_a_refused_edit_is_noted_until_the_file_is_mended(start, visit):
    run = start(manifest(), "idle")
    tab = visit(address(run))

    for replicas in (1, 2):
        run.edit(replicas="many")
        tab.expect("#notes").to_contain_text(re.compile("the edit is refused.*replicas"))

        run.edit(replicas=replicas)
        tab.expect("#notes").to_be_hidden()
        tab.figure("Workers").to_have_text(f"{replicas} of {replicas}")
