"""The page in real Chromium."""

import math
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from evalkit._report.write import write_report

axe = pytest.importorskip("axe_playwright_python.sync_playwright")

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True}
MARKUP = '</title></text><script>window.ran = 1</script><img src="x.png"> $a$ {b}'


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it logged an error or asked for anything."""
    pages, errors = [], []

    def open_page(report, fragment="", **options):
        page = browser.new_page(**options)
        address = report.page.as_uri()
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda r: r.url.startswith(address) or errors.append(r.url))
        page.goto(address + fragment)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture(scope="module")
def awkward(make, standings, tmp_path_factory):
    """Long names, markup, tasks, five seeds, a value, no pairing, deals and unbounded ends."""
    arms = ["a_very_long_name_" * 5, MARKUP, "_c"]
    asked = [
        ("final", arms[1], arms[0], None, {}),
        ("final", arms[2], None, 1.0, {"test": "paired-t"}),
        ("final", arms[2], arms[0], None, {"test": "permutation"}),
    ]
    found = make(
        arms, 5, ("hopper", "<walker>"), 1, asked, title=MARKUP, sections={"arena": standings(arms)}
    )
    first = replace(found["H1"], interval=(-math.inf, math.inf), statement=MARKUP, decision=MARKUP)
    by_deal = replace(found["H2"], id="H4", unit="deal", n=10_000)
    study = replace(found.study, plan=MARKUP, notes=MARKUP, scope=MARKUP)
    found = replace(found, findings=(first, *found.findings[1:], by_deal), study=study)
    return write_report(found, tmp_path_factory.mktemp("awkward"))


def lit(page):
    """The chosen seeds, and the figures and tables that show them."""
    marks = page.locator("article[lang=en] .chosen").evaluate_all(
        """marks => marks.map(mark => {
            const { chart, sheet } = mark.closest("figure, .sheet").dataset;
            return [mark.dataset.seed, chart ?? sheet];
        })"""
    )
    return {int(seed) for seed, _ in marks}, {place for _, place in marks}


LINKED = {"slopes-H1", "slopes-H2", "seeds-H1", "seeds-H2", "curves-exploitability"}
LINKED |= {"iqm-final", "iqm-whole_run"}


def test_the_first_screen_has_question_answer_and_status(visit, written):
    page = visit(written, **PHONE)
    for selector, words in [("h1", "easier to"), (".answer", "95% interval"), (".mark", "Confirm")]:
        element = page.locator(f"{selector}:visible").first
        assert words in element.text_content()
        box = element.bounding_box()
        assert box["y"] + box["height"] < 667


def test_a_seed_chosen_in_a_table_is_lit_everywhere(visit, written, findings):
    page = visit(written)
    row = page.locator("tr[data-seed]:visible").nth(3)
    line = page.locator(f"path[data-seed='{findings.study.seeds[3]}']").first
    before = line.evaluate("line => getComputedStyle(line).stroke")
    row.click()
    page.mouse.move(0, 0)
    assert lit(page) == ({findings.study.seeds[3]}, LINKED)
    assert line.evaluate("line => getComputedStyle(line).stroke") != before
    page.get_by_role("button", name="Clear").click()
    assert lit(page) == (set(), set())


def test_a_tap_beside_the_highest_dot_chooses_the_highest_seed(visit, written, findings):
    page = visit(written, **PHONE)
    figure = page.locator("[data-chart=slopes-H1]:visible")
    figure.scroll_into_view_if_needed()
    boxes = [dot.bounding_box() for dot in figure.locator("use[data-seed]").all()]
    top = min(boxes, key=lambda box: box["y"])
    page.touchscreen.tap(top["x"] + top["width"] / 2, top["y"] - 6)
    highest = findings.scores.query("metric == 'final'").nlargest(1, "value")["seed"].item()
    assert lit(page) == ({highest}, LINKED)


def test_the_keyboard_chooses_seeds_in_figures_and_tables(visit, written, findings):
    page, seeds = visit(written), findings.study.seeds
    page.locator("[data-chart=slopes-H1]:visible .plot").focus()
    for key, chosen in [
        ("ArrowRight", seeds[:1]),
        ("ArrowLeft", seeds[-1:]),
        ("Escape", ()),
        # Past the figure's two downloads, the table's two, and its scrolling box.
        *[("Tab", ())] * 6,
        ("Enter", seeds[:1]),
        ("ArrowDown", seeds[1:2]),
    ]:
        page.keyboard.press(key)
        assert lit(page)[0] == set(chosen), key


@pytest.mark.parametrize("scripts", [True, False])
def test_the_switch_changes_all_the_text_figures_included(visit, written, scripts):
    page = visit(written, java_script_enabled=scripts)
    english = page.locator("svg:visible").all_text_contents()
    assert "final exploitability" in english[0]
    page.get_by_label("中文").check()
    assert page.locator("h1:visible").inner_text().startswith("把奖励")
    chinese = page.locator("svg:visible").all_text_contents()
    assert len(chinese) == len(english)
    assert all(re.search("[\u4e00-\u9fff]", text) for text in chinese)
    prose = page.locator(":is(p, h2, h3, th, td, dt, dd, figcaption, text):visible")
    words = set(re.findall(r"\b[a-z]{3,}\b", " ".join(prose.all_text_contents()), re.ASCII))
    assert words <= {"terminal", "scaled", "random", "leduc", "evalkit", "numpy"}
    if scripts:
        assert page.evaluate("document.documentElement.lang") == "zh"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fragment", "options"),
    [("#en", {"color_scheme": "light"}), ("#zh", {"color_scheme": "dark", **PHONE})],
)
def test_axe_finds_no_violation(visit, written, fragment, options):
    page = visit(written, fragment, **options)
    page.locator("tr[data-seed]:visible").first.click()
    results = axe.Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


@pytest.mark.slow
@pytest.mark.parametrize("fragment", ["#en", "#zh"])
def test_nothing_overflows_a_phone_and_figures_stay_legible(visit, awkward, fragment):
    page = visit(awkward, fragment, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    boxes = page.locator("svg:visible text").evaluate_all(
        "texts => texts.map(text => text.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 50
    assert all(box["left"] >= 0 and box["right"] <= 375 and box["height"] >= 10 for box in boxes)


def test_markup_stays_text(visit, awkward):
    page = visit(awkward)
    assert page.title() == page.locator("h1:visible").inner_text() == MARKUP
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert "$a$" in page.locator("[data-chart=slopes-H1]:visible svg").text_content()


def test_a_dark_page_prints_dark_on_white(visit, written):
    page = visit(written, color_scheme="dark")
    label = page.locator("[data-chart=slopes-H1]:visible text", has_text="terminal")
    assert label.evaluate("text => getComputedStyle(text).fill") == "rgb(232, 230, 225)"
    page.emulate_media(media="print")
    assert label.evaluate("text => getComputedStyle(text).fill") == "rgb(28, 28, 30)"
    assert not page.locator(".languages").is_visible()


@pytest.mark.parametrize(("language", "start"), [("en", "Does dividing"), ("zh", "把奖励")])
def test_a_page_in_one_language_shows_it_to_any_reader(visit, make, tmp_path, language, start):
    written = write_report(make(metrics=1), tmp_path, language=language)
    page = visit(written, "#zh" if language == "en" else "#en")
    assert page.locator("h1:visible").inner_text().startswith(start)
    assert page.locator("[name=language]").count() == 0
    assert page.locator("html.scripted").get_attribute("lang") == language


def test_a_long_table_says_that_it_scrolls_and_shows_the_chosen_seed(visit, make, tmp_path):
    findings = make(seeds=40, curves=make().curves[:0])
    page = visit(write_report(findings, tmp_path), **PHONE)
    assert page.locator(".contents:visible a").count() > 5
    assert "It has 40 rows" in page.locator("[data-sheet=seeds-H1]:visible").inner_text()
    page.locator("tr[data-seed]:visible").nth(39).click()
    page.get_by_label("中文").check()
    boxes = page.locator(".tall:visible").all()
    assert len(boxes) == 2
    for box in boxes:
        outer, row = box.bounding_box(), box.locator(".chosen").bounding_box()
        assert outer["y"] < row["y"] and row["y"] + row["height"] <= outer["y"] + outer["height"]


def test_each_figure_and_table_can_be_downloaded(visit, written):
    page, folder = visit(written, color_scheme="dark"), written.page.parent / "paper"
    article = page.locator("article[lang=en]")
    offers = article.locator(":is(figure, .sheet):has([data-file])")
    assert offers.count() == article.locator("figure, .sheet").count()

    def saved(name):
        with page.expect_download() as download:
            article.locator(f'[data-file="{name}"]').click()
        return download.value.path().read_bytes()

    assert saved("seeds-H1.csv") == (folder / "seeds-H1.csv").read_bytes()
    assert saved("seeds-H1.tex") == (folder / "en/seeds-H1.tex").read_bytes()
    assert saved("slopes-H1.png").startswith(b"\x89PNG")
    texts = ElementTree.fromstring(saved("slopes-H1.svg")).findall(".//{*}text")
    assert "fill:rgb(28, 28, 30)" in next(t for t in texts if t.text == "scaled").get("style")


def test_row_names_stay_in_view_when_a_table_scrolls_on_a_phone(visit, written):
    box = visit(written, **PHONE).locator("article[lang=en] [data-sheet=pairings] .scroll").first
    name = box.locator("tbody th").first
    before = name.bounding_box()["x"]
    assert box.evaluate("box => { box.scrollLeft = 200; return box.scrollLeft }") > 50
    assert name.bounding_box()["x"] == pytest.approx(before)
