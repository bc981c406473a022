"""The report: complete, self-contained, escaped, and laid out on wide and narrow screens."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from rampsvm import TableClassifier
from rampsvm.report.page import render_report

MARKUP = '"><img src=x>{{7*7}}'
SECTIONS = {
    *("scores", "losses", "confusion", "map", "importance"),
    *("suspects", "margins", "certificate", "tuning", "columns"),
}
# Run by a page that holds the report in frames of two widths.
PROBE = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")]
  .map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    spilling: [...page.querySelectorAll("section")].filter(s => s.scrollWidth > s.clientWidth)
      .map(s => s.id),
    active: page.querySelectorAll("img, script, link, iframe").length,
    side_by_side: page.getElementById("scores").offsetTop
      == page.getElementById("confusion").offsetTop,
    points: [...page.querySelectorAll("circle[fill]")].filter(c => c.getBBox().width).length,
    title: page.querySelector("h1").textContent,
  })));
"""


@pytest.fixture(scope="module")
def page():
    rng = np.random.default_rng(0)
    codes = np.arange(150) % 3
    names = np.array([MARKUP, "W" * 90, "日本語"])
    table = pd.DataFrame(
        {f"{MARKUP}{i}": rng.normal(size=150) + 3 * (codes == i) for i in range(3)}
    )
    table["copy" * 20] = rng.normal(size=150) + 50 * codes
    table["tag"] = [f"{MARKUP}{i}" for i in range(150)]
    table[MARKUP] = names[np.where(np.arange(150) == 0, 1, codes)]
    model = TableClassifier(target="last", id="tag").fit(table)
    return render_report(model, title=MARKUP, notes=(MARKUP,))


def test_page_is_complete_and_stands_alone(page):
    assert set(re.findall(r' id="(\w+)"', page)) == SECTIONS
    assert "alone gives the label away" in page
    assert not re.search(r"<img|<script|<link|url\(|https?:", page)
    assert MARKUP in html.unescape(page)


def test_page_of_a_table_too_small_to_score():
    model = TableClassifier(audit=False).fit([[0.0], [1.0]], ["a", "b"])
    assert "too small" in render_report(model, title="two rows")


def test_layout_in_chromium(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for width in (1280, 360)
    )
    host = tmp_path / "host.html"
    host.write_text(f'<meta charset="utf-8"><script>{PROBE}</script>{frames}', encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = [browser, *options, f"--user-data-dir={tmp_path / 'profile'}", host.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    wide, narrow = json.loads(html.unescape(re.search("<body>(.*)</body>", dom)[1]))
    expected = {"overflow": 0, "spilling": [], "active": 0, "points": 150, "title": MARKUP}
    assert wide == {**expected, "side_by_side": True}
    assert narrow == {**expected, "side_by_side": False}
