"""The live page in headless Chromium. A test module names this one in `pytest_plugins`.

PYTEST_DONT_REWRITE, since that module has imported it by then.
"""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from waiting import PATIENCE

ANNOUNCEMENT = r"the live page .*is at (http://127\.0\.0\.1:\d+/\w+/)\n"
# Were it ever taken for markup, it would make elements, and a request that the policy refuses.
MARKUP = "<img src=/x onerror=alert(1)><script>alert(2)</script><i>&amp;</i>"
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True}

expect.set_options(timeout=PATIENCE * 1000)


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.requests, self.complaints = [], []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: self.requests.append(request))
        page.on("console", lambda it: it.type == "error" and self.complaints.append(it.text))
        page.on("pageerror", lambda error: self.complaints.append(str(error)))

    def expect(self, selector):
        return expect(self.page.locator(selector))

    def figure(self, name):
        return expect(self.page.locator(f"#figures div:has(dt:text-is('{name}')) dt + dd"))

    def column(self, title):
        """The cells under this title in the table of workers."""
        self.page.locator(f"#workers th:text-is('{title}')").wait_for()
        index = self.page.locator("#workers th").all_text_contents().index(title)
        return expect(self.page.locator(f"#workers td:nth-child({index + 1})"))

    def check_that_markup_stayed_text(self):
        self.expect("body :is(img, script, i)").to_have_count(0)

    def check_that_nothing_overflows(self):
        """Nothing reaches past the window's edge, or has to be scrolled sideways."""
        find = """all => all.filter(it =>
            it.getBoundingClientRect().right > innerWidth ||
            (getComputedStyle(it).overflowX === 'auto' && it.scrollWidth > it.clientWidth)
        ).map(it => it.outerHTML.slice(0, 100))"""
        assert self.page.locator("body *").evaluate_all(find) == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def expect_health(self, word, tone):
        self.expect(f"h1 .phase.{tone}").to_have_text(word)
        expect(self.page).to_have_title(re.compile(f"^{word} · "))

    def stop_clock(self):
        """The moment must still be to come when the browser hears of it."""
        self.page.clock.pause_at(self.page.evaluate("Date.now()") / 1000 + PATIENCE)

    def is_own(self, request):
        return request.url.startswith(self.url)

    def check_conduct(self):
        strays = [it for it in self.requests if it.method != "GET" or not self.is_own(it)]
        assert not strays, strays
        assert not self.complaints, self.complaints

    def excuse_failed_polls(self):
        """Chromium logs each, whatever the page does. Call it once no more can fail."""
        self.complaints = [it for it in self.complaints if "Failed to load resource" not in it]


# Not for the session: Playwright keeps an event loop running, beside which no other can start.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH: run `scripts/tools browser`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(chromium):
    """Opens a page, which must only ever read from its own address, and log no error.

    `overview`, if given, is called for the document in place of each poll. With `has_clock` the
    test can stop and advance the page's timers.
    """
    tabs = []

    def visit(url, overview=None, has_clock=False, **options):
        tab = Tab(chromium.new_page(**options), url)
        tabs.append(tab)
        if overview:
            tab.page.route("**/overview.json", lambda route: route.fulfill(json=overview()))
        if has_clock:
            tab.page.clock.install()
        tab.page.goto(url)
        return tab

    yield visit
    for tab in tabs:
        tab.page.close()
    for tab in tabs:
        tab.check_conduct()
