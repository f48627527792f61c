"""A real browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from explorer.report.page.document import render, save
from explorer.report.page.run import run_page

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--renderer-process-limit=1",
]


@pytest.fixture(scope="module")
def page():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched.new_page(offline=True)
        launched.close()


@pytest.fixture
def show(page, tmp_path):
    """Opens a run's page or a saved one; whatever the test then does must ask for nothing more and log no error."""
    requests, errors, addresses = [], [], set()
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def saved(analysis, more_sections):
        whole = run_page(analysis)
        return save(render(replace(whole, sections=[*whole.sections, *more_sections])), tmp_path / "report.html")

    def opened(source, more_sections=()):
        address = (source if isinstance(source, Path) else saved(source, more_sections)).as_uri()
        addresses.add(address)
        page.set_viewport_size({"width": 1366, "height": 900})
        page.emulate_media(media="screen")
        if page.url.startswith(address):
            page.goto("about:blank")  # or the same address would keep its history
        page.goto(address)
        return page

    yield opened
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert errors == []
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} == addresses
