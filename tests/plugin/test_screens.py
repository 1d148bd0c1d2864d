"""The dashboard in headless Chromium, and `hearth top` in tmux."""

import shlex
import subprocess
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.plugin.traffic import ask, make_history

PATIENCE_SECONDS = 60


@pytest.fixture
def page(program):
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=["--no-proxy-server"])
        yield browser.new_page()
        browser.close()


def test_the_dashboard_signs_in_explains_a_miss_and_updates_live(scripted, page):
    make_history(scripted)
    addresses, errors = [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(scripted.cli("dashboard", "--print").stdout.strip())

    expect(page.locator("#live")).to_have_text("live")
    expect(page.locator("#causes")).to_contain_text("system_changed")
    expect(page.locator("#tiers")).to_contain_text("device")
    expect(page.locator("#sessions")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("#explanation pre .recomputed")).to_contain_text("- Colour: blue")
    expect(page.locator("#explanation pre .cached")).to_contain_text("+ Colour: <b>green</b>")
    assert page.locator("main img, main b").count() == 0
    assert page.locator("#timeline .recomputed").last.bounding_box()["height"] > 2
    assert scripted.key not in page.url

    page.get_by_text("repaired instructions").click()
    expect(page.locator("#explanation")).to_contain_text("Colour: blue")
    ask(scripted, "Another agent.", "A second session.")
    expect(page.locator("#sessions")).to_contain_text("A second session.")

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert errors == []
    assert all(address.startswith(scripted.url) and scripted.key not in address for address in addresses[1:])


def test_the_dashboard_shows_nothing_without_the_key(scripted, page):
    make_history(scripted)
    page.goto(scripted.url)
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator("#sessions")).to_be_empty()
    page.get_by_label("API key").fill(scripted.key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#figures")).to_contain_text("3 requests")


def test_top_follows_the_daemon_and_gives_the_terminal_back(scripted, program, tmp_path):
    def tmux(*arguments):
        command = [program("tmux"), "-u", "-S", tmp_path / "tmux", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, env=scripted.environment).stdout

    def screen_with(text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in (screen := tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, screen
        return screen

    make_history(scripted)
    top = shlex.join([str(scripted.build / "hearth"), "top", "--state-dir", str(scripted.state)])
    tmux("new-session", "-d", "-x", "120", "-y", "24", f"echo before; {top}; echo status $?; cat")
    try:
        screen = screen_with("cold")
        assert all(part in screen for part in ("KV device", "KV disk", "warm", "system_changed", "=1+1"))
        assert "before" not in screen
        scripted.say(hang=True)
        body = {"messages": [{"role": "user", "content": "Slow"}], "stream": True}
        with scripted.http.stream("POST", "/v1/chat/completions", json=body):
            screen_with("Reading")
        screen_with("cancelled")
        tmux("send-keys", "q")
        assert "before" in screen_with("status 0")
    finally:
        tmux("kill-server")
