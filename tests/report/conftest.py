import shutil

import pytest


@pytest.fixture(scope="package")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield started
        started.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page's text from a file and waits for its pictures. Any error, dialog or request fails the test."""
    faults = []
    context = browser.new_context(viewport={"width": 1300, "height": 800}, offline=True)
    context.set_default_timeout(120_000)

    def open_page(text):
        path = tmp_path / "page.html"
        path.write_text(text, encoding="utf-8")
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        page.goto(path.as_uri())
        page.locator(".pane:not([data-drawn]), .plot:not([data-drawn])").first.wait_for(state="detached")
        return page

    yield open_page
    context.close()
    assert faults == []
