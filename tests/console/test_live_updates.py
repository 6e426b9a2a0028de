"""The page's timers run on a clock that the test moves."""

import re
from contextlib import nullcontext

import pytest
from playwright.sync_api import expect

COUNT_FETCHES = """
window.fetches = 0;
window.realFetch = fetch.bind(window);
window.fetch = (...given) => ((window.fetches += !given[0].endsWith("/alive")), realFetch(...given));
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


def fetches_in_a_while(page):
    """Of the page itself, which each follow a check that the server answers."""
    before = page.evaluate("fetches")
    with page.expect_response("**/alive") if not page.evaluate("document.hidden") else nullcontext():
        page.clock.run_for(9_000 if "as_of" not in page.url else 10_000)
    page.evaluate("realFetch(document.getElementById('freshness').dataset.alive).then(() => 0)")
    return page.evaluate("fetches") - before


def test_a_new_event_appears_and_the_keyboard_keeps_its_place(page, site, first):
    link_to(page, first).focus()
    second = site.deliver()

    assert fetches_in_a_while(page) > 0

    expect(link_to(page, second)).to_be_visible()
    expect(link_to(page, first)).to_be_focused()


def test_paused_updates_ask_for_nothing_until_they_are_resumed(page, site, first):
    page.get_by_role("button", name="Pause live updates").click()
    second = site.deliver()
    assert fetches_in_a_while(page) == 0

    page.get_by_role("button", name="Resume live updates").click()
    page.clock.run_for(1)
    expect(link_to(page, second)).to_be_visible()


def test_a_hidden_tab_asks_for_nothing_and_catches_up_when_it_is_shown(page, site, first):
    page.evaluate(SET_HIDDEN, True)
    second = site.deliver()
    assert fetches_in_a_while(page) == 0

    page.evaluate(SET_HIDDEN, False)
    page.clock.run_for(1)
    expect(link_to(page, second)).to_be_visible()


def test_a_page_that_cannot_update_says_so_and_keeps_what_it_has(page, first):
    page.route("**/events", lambda route: route.abort())

    assert fetches_in_a_while(page) > 0

    expect(page.get_by_text("Not up to date")).to_be_visible()
    expect(link_to(page, first)).to_be_visible()


def test_a_paused_list_is_the_same_after_going_back_and_pauses_no_other_page(page, site, first):
    page.get_by_role("button", name="Pause live updates").click()
    second = site.deliver()
    link_to(page, first).click()
    expect(page.get_by_text("Live.")).to_be_visible()

    page.go_back()

    expect(page.locator("#freshness")).to_contain_text("Paused at")
    expect(link_to(page, second)).to_have_count(0)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("document.body.style.height = '3000px'; scrollTo({top: 300, behavior: 'instant'})", "scroll"),
        ("getSelection().selectAllChildren(live.querySelector('td'))", "selected"),
    ],
)
def test_rows_stay_for_a_reader_and_the_page_says_how_old_it_is(page, site, first, script, said):
    page.evaluate(script)
    second = site.deliver()

    assert fetches_in_a_while(page) == 0

    expect(page.locator("#freshness.warn")).to_contain_text(re.compile(f"{said}.*Read 9 s ago", re.S))
    expect(page.locator("#freshness")).to_be_in_viewport()
    expect(link_to(page, second)).to_have_count(0)


@pytest.mark.parametrize("path", ["/events", "/failures"])
def test_a_server_that_hangs_is_noticed_on_any_page(page, first, path):
    page.route("**/alive", lambda route: None)
    page.goto(path)

    page.clock.run_for(25_000)

    expect(page.locator("#freshness.bad")).to_contain_text("does not answer")
