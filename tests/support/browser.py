"""Headless Chromium, kept off the network."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Page, sync_playwright

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def program():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program(), args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


@dataclass
class Visit:
    page: Page
    #: Console messages, uncaught errors and dialogs.
    complaints: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]


@contextmanager
def visit(browser, file, width=1200, **options):
    context = browser.new_context(viewport={"width": width, "height": 800}, offline=True, **options)
    seen = Visit(context.new_page())
    for event in ("console", "pageerror"):
        seen.page.on(event, lambda what: seen.complaints.append(str(what)))
    seen.page.on("dialog", lambda dialog: (seen.complaints.append(dialog.message), dialog.dismiss()))
    seen.page.on("request", lambda request: seen.requests.append(request.url))
    try:
        seen.page.goto(file.as_uri(), timeout=0)
        yield seen
    finally:
        context.close()
