import subprocess
from itertools import count
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import DESKTOP, KEY, Console
from support.servers import program, serving

expect.set_options(timeout=30_000)
_numbers = count()


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    """The packages in package.json, as their makers publish them."""
    folder = tmp_path_factory.mktemp("npm")
    for name in ("package.json", "package-lock.json"):
        (folder / name).write_bytes(Path(__file__).with_name(name).read_bytes())
    options = ["--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run([program("npm"), "ci", *options], cwd=folder, check=True)
    return folder / "node_modules"


@pytest.fixture(scope="module")
def browser(api):
    with sync_playwright() as playwright:
        # Playwright turns off the back/forward cache, which users' browsers have.
        kept = ["--disable-back-forward-cache"]
        chromium = playwright.chromium.launch(executable_path=program("chromium"), ignore_default_args=kept)
        yield chromium.new_context(base_url=str(api.base_url))


@pytest.fixture(scope="module")
def api(bundles, tmp_path_factory):
    keys = {"api_keys": f"acme:{KEY},rival:letmein", "predict_keys": "acme:predictor"}
    with serving(bundle=bundles, data_dir=tmp_path_factory.mktemp("store"), **keys) as client:
        client.headers["Authorization"] = f"Bearer {KEY}"
        yield client


@pytest.fixture
def screen():
    return DESKTOP


@pytest.fixture
def console(browser, api, screen, node_modules):
    """With a task id of its own. It fails on any script error, breach of the page's policy, or call to another site."""
    page, faults = browser.new_page(), []
    page.set_viewport_size(screen)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((str(api.base_url), "data:")) or faults.append(sent.url))
    yield Console(page, api, f"task-{next(_numbers)}", (node_modules / "axe-core/axe.min.js").read_text())
    page.close()
    assert not faults
