"""Every link between the repository's pages, and every mention of one in its code, resolves."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote

from harness.processes import ROOT, run

FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)", re.MULTILINE)
MENTION = re.compile(r"(?<![\w/.-])docs/[\w/-]+\.\w+(?:#[\w-]+)?")
ALERTS = "charts/elastic-cluster/templates/prometheusrule.yaml"


def files(*patterns):
    """The text files that git has or would take."""
    listing = run("git", "grep", "--untracked", "-I", "-l", "", "--", *patterns, cwd=ROOT)
    return [ROOT / name for name in listing.stdout.splitlines()]


def prose(page):
    return FENCED.sub("", page.read_text())


@cache
def anchors(page):
    """As GitHub makes them."""
    found, seen = set(re.findall(r'<a (?:id|name)="([^"]+)"', prose(page))), Counter()
    for heading in re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        found.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def links(page):
    """The file and the anchor of each relative link."""
    for inline, defined in LINK.findall(re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"\w+:", link := inline or defined):
            path, _, anchor = unquote(link).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def assert_all_resolve(references):
    assert references
    broken = [
        f"{source.relative_to(ROOT)}: {target}#{anchor}"
        for source, target, anchor in references
        if not (target.is_relative_to(ROOT) and target.exists())
        or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(["these lead nowhere:", *broken])


def test_every_relative_link_and_anchor_resolves():
    assert_all_resolve([(page, *link) for page in files("*.md") for link in links(page)])


def test_every_page_that_the_code_names_exists():
    assert_all_resolve(
        [
            (source, ROOT / path, anchor)
            for source in files(":!*.md")
            for path, _, anchor in (it.partition("#") for it in MENTION.findall(source.read_text()))
        ]
    )


def test_every_alert_has_its_section():
    chart = ROOT / ALERTS
    sections = re.findall(r"\$docs.*#([\w-]+)", chart.read_text())

    assert_all_resolve([(chart, ROOT / "docs/monitoring.md", it) for it in sections])


def test_the_readme_links_to_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}

    assert [str(page) for page in files("docs/*.md") if page not in listed] == []
