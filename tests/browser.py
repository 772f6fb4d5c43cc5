"""Headless Chromium for the tests, with a record of what its pages ask for."""

import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image


@contextmanager
def browser_page(width, height):
    """Gives a page, and the list of the URLs that it requests. The test is skipped without Chromium."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])
        page, requested = browser.new_page(viewport={"width": width, "height": height}), []
        page.context.on("request", lambda sent: sent.url.startswith(("data:", "blob:")) or requested.append(sent.url))
        yield page, requested
        browser.close()


def screenshot(page, **options):
    return np.asarray(Image.open(io.BytesIO(page.screenshot(**options))).convert("RGB"))
