"""The HTML report, in real Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import query, rows, spoiled, write_jsonl

ATTACK = '</script><!--<script>document.title="owned"</script><img src="x" onerror="alert(1)">'


@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    page, requests, trouble = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda what: trouble.append(what))

    def visit():
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield visit
    assert requests == [page.url]
    assert not trouble
    page.close()


def badges(page):
    return page.locator(".badge").all_inner_texts()


def test_search_filter_and_sort(run, reader, visit):
    run("grade", write_jsonl("a.jsonl", rows(4)), "-r", "relevance", "-r", "correctness", *reader)
    run("grade", write_jsonl("a.jsonl", spoiled(rows(4), 1)[::-1]), *reader)
    run("report", "--html", "page.html")
    page = visit()
    expect(page.locator(".figure").first).to_contain_text("4.00")
    expect(page.get_by_role("img").locator("circle")).to_have_count(2)
    assert badges(page) == ["1", "5", "5", "5", *"\N{EN DASH}" * 4]
    page.select_option("#rubric", "relevance")
    page.select_option("#order", "best")
    assert badges(page) == ["5", "5", "5", "1"]
    page.select_option("#result", "5")
    page.fill("#search", "ANSWER r2")
    expect(page.locator("#count")).to_have_text("1 of 8 grades")
    page.click("summary")
    expect(page.locator(".fields")).to_contain_text("Answer 2.")


@pytest.mark.parametrize("command", ["report", "compare", "duel"])
def test_record_text_is_only_text_at_phone_width(run, four, visit, command):
    texts = dict.fromkeys(("id", "instruction", "response", "reference", "context", "team"), ATTACK)
    run(
        "grade",
        write_jsonl("a.jsonl", [texts]),
        "--dataset",
        ATTACK,
        "-r",
        "honesty",
        "--model",
        four,
    )
    arguments = {
        "report": ["report", "--by", "team"],
        "compare": ["compare", ATTACK, ATTACK],
        "duel": ["compare", ATTACK, ATTACK, "--pairwise", "--model", four],
    }
    run(*arguments[command], "--html", "page.html")
    source = Path("page.html").read_text(encoding="utf-8")
    assert (source.count("<script"), source.count("<img"), source.count("<!--")) == (2, 0, 0)
    page = visit()
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("summary")
    expect(page.locator(".fields p").first).to_have_text(ATTACK)
    assert page.title() != "owned"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_comparison_in_light_and_dark(run, reader, visit):
    for name, bad in (("old", 0), ("new", 9)):
        run(
            "grade",
            write_jsonl(f"{name}.jsonl", spoiled(rows(12), bad)[::-1]),
            "-r",
            "relevance",
            *reader,
        )
    run("compare", "old", "new", "--html", "page.html")
    page = visit()
    expect(page.locator(".verdict")).to_have_text("B is worse")
    assert badges(page) == ["5 → 1"] * 9 + ["5 → 5"] * 3
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_twenty_thousand_grades(run, four, visit):
    records = [
        {"id": f"r{n}", "instruction": "Q", "response": "A", "note": f"note{n}!"}
        for n in range(10_000)
    ]
    run("grade", write_jsonl("a.jsonl", records), "--model", four)
    query("update samples set feedback = ?", "Feedback of a usual length. " * 35)
    run("report", "--html", "page.html")
    page = visit()
    expect(page.locator("#count")).to_have_text("20,000 of 20,000 grades")
    page.click("#more")
    expect(page.locator("details")).to_have_count(100)
    page.fill("#search", "note9876!")
    expect(page.locator("details")).to_have_count(2)
