"""The HTML report, in headless Chromium."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from testlib.project import MARKUP, VALID_RULE
from verifier import api
from verifier.driver.outcome import RunItem, RunResult
from verifier.report import html


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser, report_directory):
    """Fails on any error of the page, any dialog, and any request for another file."""
    page, unexpected_events = browser.new_page(), []
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda payload: unexpected_events.append(payload))
    page.on("request", lambda request: request.is_navigation_request() or unexpected_events.append(request))
    page.goto((report_directory / "report.html").as_uri())
    yield page
    page.close()
    assert unexpected_events == []


def get_row_labels(page):
    return page.locator(".row .label").all_text_contents()


def open_rule(page, name):
    page.locator(".row", has_text=name).first.click()
    expect(page.locator("#rule h2")).to_contain_text(name)
    return page.locator("#rule")


def test_summary_and_rule_views_escape_names(page):
    assert page.title().startswith("Failed: 5 proved")
    expect(page.locator("#overview")).to_contain_text("Proof assumptions")
    names = get_row_labels(page)
    assert (len(names), names[0]) == (9, MARKUP)
    for name in names:
        page.keyboard.press("j")
        expect(page.locator("#rule h2")).to_contain_text(name)
        expect(page.locator(".row[aria-current] .label")).to_have_text(name)
    assert page.locator("img").count() == 0


def test_search_and_filters(page):
    page.keyboard.press("/")
    page.keyboard.type("B.OPT usubo")
    assert get_row_labels(page) == ["umin-of-sub"]
    page.fill("#search", "")
    page.check("[value=invalid]")
    page.check("[value=vacuous]")
    assert get_row_labels(page) == ["idle", "broken", "quoted"]
    page.select_option("#file", label="rules/c.opt")
    assert get_row_labels(page) == ["broken", "quoted"]
    page.reload()
    page.select_option("#trait", "frozen")
    assert get_row_labels(page) == ["umin-of-sub"]


def test_rule_view_shows_graphs_proof_counterexample_or_cycle(page):
    rule = open_rule(page, "umin-of-sub")
    before, after = (graph.locator("text").all_text_contents() for graph in rule.locator("svg").all())
    assert before == ["%a", "%b", "%s = sub", "%r = umin"]
    assert after == ["%a", "freeze", "%b", "freeze", "%s, %c = usubo", "%r = select"]
    expect(rule).to_contain_text("from i1 up, with no upper bound")
    expect(open_rule(page, "undo").locator(".loop pre")).to_contain_text("define i8 @loops")
    expect(open_rule(page, "onerror").locator("tr").last).to_have_text("target%r = shl %x, 1i1 poison")


def test_rule_list_renders_only_visible_rows(page, tmp_path):
    (rule,) = api.loads(VALID_RULE)
    (result,) = api.prove([rule])
    items = tuple(RunItem(replace(result, name=f"fold-{number}"), rule) for number in range(5000))
    (tmp_path / "many.html").write_text(html.render_report(RunResult(items)), "utf-8")
    page.goto((tmp_path / "many.html").as_uri() + "#rule-4999")
    expect(page.locator(".row[aria-current]")).to_be_in_viewport()
    assert page.locator("*").count() < 600
    page.fill("#search", "fold-321")
    expect(page.locator("#count")).to_have_text("11 of 5,000 shown")
