"""Each page's main job, done as an operator does it."""

import json
import re

from botocore.exceptions import ClientError
from playwright.sync_api import expect

from tests.console.outage import address
from tests.support.world import ids


def follow(page, name):
    page.get_by_role("link", name=name).click()


def agree(page, button, reason=""):
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name=button, exact=True).click()
    expect(page).not_to_have_url(re.compile("/plan/"))


def listed(page):
    return page.locator("tbody th .id")


def test_only_the_printed_link_opens_the_console_and_no_script_can_read_its_cookie(page, site):
    page.context.clear_cookies()
    assert page.goto("/").status == 403
    expect(page.get_by_role("heading", name="The console is locked")).to_be_visible()

    page.goto(site.link)

    expect(page.get_by_role("heading", name="No consumers yet")).to_be_visible()
    assert page.url == f"{site.root}/"
    assert page.evaluate("document.cookie") == ""


def test_the_overview_shows_a_backlog_and_pauses_and_resumes_a_consumer(page, site, outage):
    page.goto("/")
    search = page.get_by_role("row", name="search")
    expect(search.locator("[data-label='Events waiting']")).to_have_text("4")
    expect(search.locator("[data-label='Lanes retrying']")).to_have_text("2")
    expect(search.locator("[data-label='Lanes parked']")).to_have_text("1")

    follow(page, "Pause search")
    agree(page, "Pause")
    event = site.deliver("card.updated", "c9")
    assert event["id"] not in outage.search.tried

    follow(page, "Resume search")
    agree(page, "Resume")
    site.run(site.world.wait, minutes=1)
    assert event["id"] in outage.search.done


def test_the_overview_cancels_a_running_job(page, outage):
    page.goto("/")
    expect(page.get_by_role("progressbar")).to_have_attribute("max", "3")  # one for each card

    follow(page, "Cancel")
    agree(page, "Cancel the job")

    expect(page.get_by_text("Cancelled")).to_be_visible()
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_events_are_filtered_and_paged_and_the_address_keeps_both(page, site):
    updates = [site.deliver("card.updated", f"c{number}")["id"] for number in range(52)]
    site.deliver("card.archived")
    page.goto("/events")

    page.get_by_label("Type", exact=True).fill("card.updated")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(f"{site.root}/events?type=card.updated")
    expect(listed(page)).to_have_text(updates[:1:-1])

    follow(page, "Older")
    expect(listed(page)).to_have_text(updates[1::-1])
    page.reload()
    expect(listed(page)).to_have_text(updates[1::-1])
    expect(page.get_by_label("Type", exact=True)).to_have_value("card.updated")


def test_an_event_shows_its_error_copies_its_body_and_is_retried(page, site, outage):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(outage.pages["event"])
    expect(page.locator(".timeline pre")).to_contain_text("no title in c1")
    assert json.loads(page.locator("pre.body").inner_text()) == outage.parked

    page.get_by_role("button", name="Copy body").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == outage.parked

    follow(page, "Retry in search")
    site.process()
    assert outage.parked["id"] not in outage.search.done, "the plan alone changes nothing"
    agree(page, "Retry")
    site.process()
    on_the_card = ids(outage.done, outage.parked, outage.behind)
    assert [each for each in outage.search.done if each in on_the_card] == on_the_card


def test_an_event_is_replayed_and_then_erased(page, site):
    app = site.world.consumer()
    event = site.deliver(data={"title": "a private matter"})
    page.goto(address("/event", id=event["id"]))

    follow(page, "Replay in app")
    agree(page, "Replay")
    site.run(site.world.wait, minutes=1)
    assert app.done == [event["id"]] * 2
    expect(page.get_by_role("main")).to_contain_text("a private matter")

    follow(page, "Erase this event")
    agree(page, "Erase")
    expect(page.get_by_text("The body was erased")).to_be_visible()
    assert "a private matter" not in page.content() + str(site.run(site.world.items))


def test_an_id_that_is_not_stored_gets_sursas_answer(page, site):
    site.run(site.world.connect)
    missed = site.run(site.world.event, "card.archived")
    page.goto("/events")

    page.get_by_role("searchbox").fill(f" {missed['id']} ")
    page.keyboard.press("Enter")

    expect(page.get_by_role("main")).to_contain_text("Sursa's feed listed it: card.archived")


def test_an_object_shows_its_events_in_order_and_where_each_consumer_stands(page, outage):
    page.goto("/events")
    page.get_by_role("link", name="card:c1").first.click()

    expect(listed(page)).to_have_text(ids(outage.done, outage.parked, outage.behind))
    expect(page.locator("td[data-label=search]")).to_have_text(["done", "parked", "waiting"])


def test_failures_are_grouped_by_cause_and_one_group_is_retried(page, site, outage):
    page.goto("/failures")
    groups = page.locator(".failure")
    expect(groups).to_have_count(2)
    expect(groups.filter(has_text="refused the connection")).to_contain_text("2 retrying")

    groups.filter(has_text="no title").get_by_role("link", name="Retry group").click()
    agree(page, "Retry")
    site.run(site.world.wait, minutes=1)

    assert outage.parked["id"] in outage.search.done


def test_the_audit_shows_a_days_findings_and_who_did_what(page, outage):
    page.goto("/audit?day=2026-12-30")
    follow(page, re.compile("31 December: .*failing"))

    expect(page.locator("#receipt")).to_contain_text(outage.parked["id"])
    for text in ("Replay", "about c1", "assumed-role/operators/on-call"):
        expect(page.locator("#actions")).to_contain_text(text)


def test_a_read_only_console_refuses_a_form_that_is_posted_all_the_same(page, site, outage):
    site.start(read_only=True)
    page.goto(site.link)
    expect(page.get_by_role("row", name="search")).to_be_visible()
    expect(page.get_by_role("link", name="Pause search")).to_have_count(0)
    page.goto(outage.pages["plan"])

    page.locator("form[method=post]").evaluate("form => form.submit()")

    expect(page.get_by_role("heading", name="Forbidden")).to_be_visible()
    site.process()
    assert site.outcome(outage.parked, "search") is None


def test_expired_credentials_say_how_to_go_on_and_the_page_then_comes_back(page, site):
    expired = ClientError({"Error": {"Code": "ExpiredTokenException"}}, "Query")
    site.world.before(lambda call: call.operation == "Query", expired)

    page.goto("/events")
    expect(page.get_by_role("main")).to_contain_text("aws sso login")

    follow(page, "Try again")
    expect(page.get_by_role("heading", name="No events yet")).to_be_visible()
