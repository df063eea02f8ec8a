"""The manual's links lead somewhere, and its class diagrams say what the headers do."""

import re
from pathlib import Path

import operator_page
import pytest

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_page_of_operators_is_current():
    message = "run scripts/write-operator-page"
    assert operator_page.PAGE.read_text() == operator_page.page(), message


def test_each_drawn_class_leads_to_the_header_that_declares_it_with_the_drawn_bases():
    page = (ROOT / "docs" / "classes.md").read_text()
    headers = dict(re.findall(r"\[`(\w+)`\]\(\.\./(.*?\.h)\)", page))
    edges = re.findall(r"^  (\w+)(?:~.*?~)? (<\|--|\*--|o--|\.\.>) (\w+)", page, re.MULTILINE)
    assert page.count("classDiagram") == 5
    assert {name for left, _, right in edges for name in (left, right)} == set(headers)

    bases = {}
    for name, header in headers.items():
        declaration = re.search(rf"(?:class|struct) (?:TERCEL_API )?{name}\b([^;{{]*){{", (ROOT / header).read_text())
        assert declaration, f"{header} does not declare {name}"
        bases[name] = re.findall(r"\w+", declaration[1])
    for base, arrow, derived in edges:
        assert arrow != "<|--" or base in bases[derived], f"{derived} does not derive from {base}"
