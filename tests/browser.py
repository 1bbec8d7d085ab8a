"""Open pages in headless Chromium with no network, and measure whether they can be read."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = (1280, 390)  # of a laptop and a phone
_LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def opened(browser, address, **options):
    """A page that may fetch nothing but loopback and files, and must show no script error."""
    faults = []

    def admit(route):
        if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with browser.new_context(**options) as context:
        context.route("**/*", admit)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(address)
        yield page
    assert faults == []


def assert_readable(page):
    """At each width, no text is under 10 px, overlapped or cut off, and no link is dead."""
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(_LAYOUT_FAULTS) == [], width
    for link in set(page.evaluate("[...document.links].map(link => link.href)")):
        if anchor := urlsplit(link).fragment:
            assert page.locator(f"#{anchor}").count() == 1
        else:
            assert page.request.get(link).ok, link
