"""The live page of a real `local` with a keyboard alone, and on a phone in light and dark."""

import re

import pytest
from browser import ANNOUNCEMENT, PHONE
from local.harness import manifest, with_shards

pytest_plugins = ["browser"]

# The lowest contrast, as WCAG measures it, between a text and what is behind it.
LOWEST_CONTRAST = """all => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const luminance = (...layers) => {
        for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(it => it / 255)
            .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = it =>
        it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
    const hasText = it => [...it.childNodes].some(node => node.data?.trim());
    return Math.min(...all.filter(it => it.checkVisibility() && hasText(it)).map(it => {
        const ratio = luminance(getComputedStyle(it).color) / luminance(...behind(it));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


def tab_to(tab, selector):
    """Presses Tab until this has the focus, which must show at every stop."""
    for _ in range(30):
        tab.page.keyboard.press("Tab")
        assert tab.page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
        if tab.page.locator(f"{selector}:focus").count():
            return
    raise AssertionError(f"Tab does not lead to {selector}")


def test_the_page_can_be_worked_with_a_keyboard_alone(start, visit):
    run = start(with_shards(2, names=["acme", "globex", "initech"], paused=["initech"]), "idle")
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1])
    tab.figure("Shards").to_have_text("2 of 3")
    keyboard, detail = tab.page.keyboard, tab.expect("#shard-detail")

    tab_to(tab, "[data-shard-state=Paused]")
    keyboard.press("Space")
    tab_to(tab, "#map")
    for key, shard in [("ArrowRight", "acme"), ("ArrowRight", "globex"), ("Home", "acme")]:
        keyboard.press(key)
        detail.to_contain_text(f"Shard {shard} is active")
    tab_to(tab, "#shard-list")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    detail.to_contain_text("Shard initech is paused")

    tab_to(tab, "#filter")
    keyboard.type("demo-1")
    tab.column("Worker").to_have_text(["demo-1"])
    tab_to(tab, "#worker-list")
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    tab.expect("#worker-detail").to_contain_text(re.compile("demo-1.*Holds 1 shard: (acme|globex)"))

    keyboard.press("Escape")
    tab.expect("#worker-detail, #shard-list").to_have_text(["", ""])
    tab.expect("#worker-list .worker").to_have_count(2)
    tab.expect(":focus").to_have_text("demo-1")

    tab_to(tab, "summary")
    keyboard.press("Enter")
    tab.expect("#timeline li").to_be_visible()
    tab_to(tab, "#warnings")
    keyboard.press("Space")
    tab.expect("#events").to_have_text("No warnings.")


def test_the_focus_stays_with_its_worker_when_rows_are_reordered_or_go(start, visit, ec):
    run = start(manifest(replicas=3), "trap 'await release; exit' TERM; note start; idle")
    run.wait_for_notes("start", 3)
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1])
    tab.column("State").to_have_text(["Active"] * 3)
    names = tab.page.locator("#worker-list .worker").all_text_contents()
    # It is the last row that leaves, and so comes first.
    first, _, last = names
    tab.page.focus(f"#worker-list [data-worker={first}]")

    with ec.background(f"drain demo {last}"):
        tab.expect("#worker-list tbody tr >> nth=0").to_contain_text(f"{last}Leaving")
        tab.expect(":focus").to_have_text(first)

        tab.page.keyboard.press("Home")
        tab.expect(":focus").to_have_text(last)
        run.touch("release")
        tab.expect("#worker-list").to_be_focused()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_longest_names_fit_a_phone_and_can_be_told_apart_and_read(start, visit, scheme):
    name = "a-cluster-whose-name-is-as-long-as-names-can"
    shards = [f"{'t' * 62}{it}" for it in "abc"]
    cluster = with_shards(2, names=shards, standbys=1)
    cluster["metadata"]["name"] = name
    (container,) = cluster["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": "EC_ATTRIBUTES", "value": f"zone={'z' * 60}"}]
    run = start(cluster, "case $EC_SHARD_NAME in *c) await fail; exit 3 ;; esac; idle")
    tab = visit(run.wait_for_output(ANNOUNCEMENT)[1], color_scheme=scheme, **PHONE)
    tab.figure("Shards").to_have_text("3 of 3")

    run.edit(replicas=3)
    tab.expect("#moves li >> nth=0").to_be_visible()
    run.touch("fail")
    tab.expect("#events .Warning >> nth=0").to_be_visible()
    tab.page.tap(f"#worker-list [data-worker={name}-0]")
    tab.page.fill("#shard-search", shards[2])

    tab.expect("#worker-detail h3").to_have_text(f"{name}-0")
    read = "all => all.filter(it => it.scrollWidth <= it.clientWidth).map(it => it.textContent)"
    for part in ("#worker-list", "#succession"):
        whole = tab.page.locator(f"{part} .worker").evaluate_all(read)
        assert sorted(it[-2:] for it in whole) == ["-0", "-1", "-2"]
    tab.check_that_nothing_overflows()
    assert tab.page.locator("body :not(svg *)").evaluate_all(LOWEST_CONTRAST) >= 4.5
