"""A job's steps and pauses on the live page of a real `local`. The test reports the steps."""

import re

from browser import ANNOUNCEMENT, PHONE
from local.application import Application
from local.harness import manifest

pytest_plugins = ["browser"]

SCRIPT = """trap 'await release; exit' TERM; note start "url=$EC_AGENT_URL"; idle"""


def test_steps_are_charted_with_the_pauses_for_a_resize_and_for_a_standstill(start, visit):
    run = start(manifest(process={"mode": "PerRank", "stopGraceSeconds": 120}), SCRIPT)
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1], **PHONE)
    tab.expect("#steps").to_contain_text("The ranks have reported no step.")

    def report(step, starts):
        rank = Application(run.wait_for_notes("start", starts)[-1])
        assert rank.call("PUT", "progress", b'{"step": %d}' % step)[0] == 204
        tab.expect("#step b").to_have_text(f"Step {step}")

    report(100, starts=1)
    tab.expect("#steps .pause").to_have_count(0)

    run.edit(replicas=2)
    tab.expect("#pauses li").to_contain_text([re.compile("Restarting .* so far")])
    run.touch("release")
    report(80, starts=3)

    resize = re.compile(r"ScaleUp .*, for about \d+\ss; back from step 100 to 80")
    tab.expect("#pauses li >> nth=-1").to_contain_text(resize)

    for step in (90, 110):
        report(step, starts=3)

    tab.expect("#pauses li >> nth=0").to_contain_text(re.compile("No new step after 110.* so far"))
    tab.expect("#steps .pause").to_contain_text(["ScaleUp", "No new step: after 110"])
    tab.expect("#steps svg").to_have_attribute("aria-label", re.compile("^Steps from 100 to 110"))
    tab.check_that_nothing_overflows()

    tab.page.reload()

    tab.expect("#pauses li >> nth=-1").to_contain_text(resize)
