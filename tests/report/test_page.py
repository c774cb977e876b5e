import re
import shutil

import pandas as pd
import pytest

from hyperstrip.activations import BUILT_IN
from hyperstrip.report import plots, tabular
from hyperstrip.report.page import Section
from hyperstrip.report.page import render as render_page

pytestmark = pytest.mark.slow

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def render(study, *sections):
    return render_page(study.findings, study.header, *sections)


@pytest.fixture(scope="module")
def browser(require):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    require(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and fails the test if it logs an error or asks for anything more."""
    file, context, faults = tmp_path / "report.html", browser.new_context(offline=True), []

    def open_page(html, width=1200):
        file.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def test_the_verdict_comes_first_and_the_evidence_follows(visit, study):
    extra = Section("Extra", ["Words", pd.DataFrame({"a": [1]}), plots.seeds(study.findings)])
    page = visit(render(study, [extra]))
    assert page.locator("h1, h2").all_inner_texts() == [
        study.findings.recommendation.removesuffix(f" {study.findings.headline}"),
        "Extra",
        "Score against width",
        "Fewer neurons? Fewer epochs?",
        "Training curves",
        "Every seed",
        "Inside the layer",
        "Learned α, β and γ",
        "Data and settings",
    ]
    assert page.locator("#verdict li").all_inner_texts() == str(study.findings).splitlines()[1:]
    assert page.locator(".seed").count() == 2 * len(study.findings.chosen)
    assert page.locator("#command").inner_text() == study.header.command
    assert "2.14.1" in page.locator("dl").inner_text()
    assert page.locator("script").count() == 0


def test_tables_can_be_copied(visit, study):
    page = visit(render(study))
    for name in ("Markdown", "LaTeX"):
        page.get_by_text(f"Tables as {name}").click()
    assert page.locator(".export").all_inner_texts() == [
        tabular.markdown(study.findings),
        tabular.latex(study.findings),
    ]


def test_marks_lie_where_the_axis_says(visit, study):
    page = visit(render(study))
    plot = page.locator(".plot.tall")

    def middle(locator):
        return locator.evaluate("e => { const b = e.getBBox(); return b.y + b.height / 2 }")

    ticks = [float(text) for text in plot.locator("text[text-anchor]").all_text_contents()]
    first, last = middle(plot.locator(".grid").first), middle(plot.locator(".grid").last)
    share = (middle(plot.locator("g.ink use").first) - first) / (last - first)
    read = ticks[0] + share * (ticks[-1] - ticks[0])
    assert read == pytest.approx(100 * study.findings.scores["mean"][0], abs=0.05)


@pytest.mark.parametrize("width", [320, 768, 1400])
def test_the_page_fits_the_screen_at_reading_size(visit, make_study, width):
    page = visit(render(make_study(names=tuple(BUILT_IN), epochs=3, text="long" * 40)), width)
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    boxes = page.locator("text").evaluate_all("all => all.map(e => e.getBoundingClientRect())")
    assert all(b["height"] >= 12 and b["left"] >= 0 and b["right"] <= width for b in boxes)


def test_names_stay_text(visit, make_study):
    name = '<em class="x">a_b</em> & {{ 1 }} $c$ "Größe"'
    page = visit(render(make_study(names=("relu", name), text=name)))
    assert page.locator("em").count() == 0
    assert page.title().startswith(name)
    for place in ("h1", ".legend", ".name", "tbody", "dl", "#command"):
        assert any(name in text for text in page.locator(place).all_text_contents())


@pytest.mark.parametrize(
    "options",
    [
        {"seeds": 1, "epochs": 1},
        {"names": ("relu",)},
        {"diverged": "seed >= 0"},
        {"diverged": "activation == 'relu' and epoch > 2"},
        {"metric": "log_loss"},
        {"metric": "r2", "names": ("relu", "tanh")},
    ],
    ids=str,
)
def test_odd_studies_draw_cleanly(visit, make_study, options):
    study = make_study(**options)
    html = render(study)
    assert not re.search(r"\b(nan|inf|None|NA)\b", html)
    assert study.findings.recommendation.count(visit(html).locator("h1").inner_text()) == 1
    assert ("Learned α" in html) == ("names" not in options and "seed >= 0" not in options.values())
