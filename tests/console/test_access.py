"""What holds on every page: for a screen reader, a keyboard, a phone, and any text in an event."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect
from werkzeug import Response

from sursa_inbox_tools import loopback
from tests.console.outage import Outage, address

MARKUP = """</pre>"'><img id=injected src=x onerror=alert(1)>{{7*7}}&amp;#/../?a=b"""
SERIOUS_FINDINGS = """async options => {
  const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`));
}"""
SIDEWAYS_SCROLL = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
PHONE = {"width": 390, "height": 844}


def test_axe_finds_nothing_serious_in_light_or_dark(page, outage):
    findings = []
    for name, path in (outage.pages | {"error": "/nowhere"}).items():
        page.goto(path)
        page.evaluate(AXE_SCRIPT)
        # The themes differ only in colour.
        for theme, options in (
            ("light", {}),
            ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}),
        ):
            page.emulate_media(color_scheme=theme)
            expect(page.locator("html")).to_have_attribute("data-bs-theme", theme)
            findings += [f"{name}, {theme}: {each}" for each in page.evaluate(SERIOUS_FINDINGS, options)]
    assert not findings, "\n".join(findings)


@pytest.mark.parametrize("size", [PHONE, {"width": 1160, "height": 800}], ids=["phone", "laptop"])
def test_no_page_scrolls_sideways_even_with_long_words(page, site, size):
    outage = site.run(Outage, site.world, "W" * 120)
    page.set_viewport_size(size)
    too_wide = {}
    for name, path in outage.pages.items():
        assert page.goto(path).ok
        if pixels := page.evaluate(SIDEWAYS_SCROLL):
            too_wide[name] = pixels
    assert too_wide == {}


def test_markup_in_an_id_a_body_an_error_a_reason_or_a_filter_stays_text(page, site):
    pages = site.run(Outage, site.world, MARKUP).pages
    for path in (
        *(pages[name] for name in ("event", "object", "failures", "audit")),
        address("/events", since=MARKUP, text=MARKUP),
        address("/event", id=MARKUP),
    ):
        page.goto(path)
        assert "<img id=injected" in page.get_by_role("main").text_content(), path
        assert page.locator("#injected").count() == 0, path

    page.goto("/events")  # it shows an id percent-encoded, as the command does
    page.get_by_role("link", name="injected%20src").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"card:{MARKUP}")
    expect(page.locator("tbody tr")).to_have_count(3)


def tab_to(page, target):
    expect(target).to_be_attached()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("target => target === document.activeElement"):
            assert target.evaluate("""target => {
              const style = getComputedStyle(target);
              return style.outlineStyle !== "none" || style.boxShadow !== "none";
            }"""), "the focus cannot be seen"
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_an_event_is_found_and_skipped_with_the_keyboard_alone(page, site, outage):
    page.goto("/")
    page.keyboard.press("/")
    page.keyboard.type(outage.parked["id"])
    with page.expect_navigation():
        page.keyboard.press("Enter")

    tab_to(page, page.get_by_role("link", name="Skip to the content"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    tab_to(page, page.get_by_role("link", name="Skip in search"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("The card is a draft")
    page.keyboard.press("Enter")

    expect(page.get_by_text("The card is a draft")).to_be_visible()
    site.process()
    assert site.outcome(outage.parked, "search") == "skipped"


def test_a_phones_first_screen_says_that_lanes_are_parked(page, outage):
    page.set_viewport_size({"width": 390, "height": 660})
    page.goto("/")
    expect(page.get_by_text("1 lane is parked")).to_be_in_viewport()


def test_choosing_a_day_by_keyboard_moves_the_focus_to_its_receipt(page, outage):
    page.goto("/audit")
    page.locator("a.day").first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#receipt")).to_be_focused()


def test_a_bulk_replay_is_started_with_the_keyboard_alone(page, site, outage):
    page.goto("/job?consumer=search")
    page.get_by_label("Object", exact=True).focus()
    page.keyboard.type("card:c1\n")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("again\n")
    expect(page.get_by_text("The job has started")).to_be_visible()


def test_the_link_opens_from_another_site_and_another_local_server_gets_no_cookie(browser, site):
    cookies = []

    def other(environ, start):
        cookies.append(environ.get("HTTP_COOKIE"))
        return Response(f'<a href="{site.link}">open</a>', mimetype="text/html")(environ, start)

    with loopback.serving(lambda _: other) as address, browser.new_context() as context:
        page = context.new_page()
        page.goto(address.replace("127.0.0.1", "localhost"))
        page.get_by_text("open").click()
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        page.goto(address)
    assert set(cookies) == {None}
