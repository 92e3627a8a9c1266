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
    contexts = []

    def open_page(text, phone=False, dark=False):
        window = {"width": 390, "height": 844} if phone else {"width": 1300, "height": 800}
        scheme = "dark" if dark else "light"
        context = browser.new_context(viewport=window, offline=True, has_touch=phone, color_scheme=scheme)
        contexts.append(context)
        context.set_default_timeout(120_000)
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
    for context in contexts:
        context.close()
    assert faults == []
