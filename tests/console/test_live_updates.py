"""The page's timers run on a clock that the test moves."""

import pytest
from playwright.sync_api import expect

COUNT_FETCHES = """
window.fetches = 0;
const realFetch = fetch;
window.fetch = (...given) => (window.fetches++, realFetch(...given));
"""
# A headless Chromium never hides a tab, so this says what a browser would.
SET_HIDDEN = """hidden => {
  Object.defineProperties(document, {
    hidden: { value: hidden, configurable: true },
    visibilityState: { value: hidden ? "hidden" : "visible", configurable: true },
  });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture
def first(page, site):
    """The event that the open page lists."""
    event = site.deliver()
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.add_init_script(COUNT_FETCHES)
    page.goto("/events")
    return event


def link_to(page, event):
    return page.get_by_role("link", name=event["id"])


def fetches_in_a_minute(page):
    before = page.evaluate("fetches")
    page.clock.run_for(60_000)
    return page.evaluate("fetches") - before


def test_a_new_event_appears_and_the_keyboard_keeps_its_place(page, site, first):
    link_to(page, first).focus()
    second = site.deliver()

    assert fetches_in_a_minute(page) > 0

    expect(link_to(page, second)).to_be_visible()
    expect(link_to(page, first)).to_be_focused()


def test_paused_updates_ask_for_nothing_until_they_are_resumed(page, site, first):
    page.get_by_role("button", name="Pause live updates").click()
    second = site.deliver()
    assert fetches_in_a_minute(page) == 0

    page.get_by_role("button", name="Resume live updates").click()
    page.clock.run_for(1)
    expect(link_to(page, second)).to_be_visible()


def test_a_hidden_tab_asks_for_nothing_and_catches_up_when_it_is_shown(page, site, first):
    page.evaluate(SET_HIDDEN, True)
    second = site.deliver()
    assert fetches_in_a_minute(page) == 0

    page.evaluate(SET_HIDDEN, False)
    page.clock.run_for(1)
    expect(link_to(page, second)).to_be_visible()


def test_a_page_that_cannot_update_says_so_and_keeps_what_it_has(page, first):
    page.route("**/events", lambda route: route.abort())

    assert fetches_in_a_minute(page) > 0

    expect(page.get_by_text("Not up to date")).to_be_visible()
    expect(link_to(page, first)).to_be_visible()
