"""The manual's links, and the pointers between it and the code, lead somewhere."""

import re

import pytest

from harness.program import ROOT

pytestmark = pytest.mark.build_independent

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_manual_and_the_code_name_files_that_exist():
    named = {path for page in PAGES for path in re.findall(r"`((?:agent|tests|lua)/[\w/.]+)`", page.read_text())}
    for source in (ROOT / "agent").rglob("*.[ch]"):
        named |= set(re.findall(r"docs/[\w-]+\.md", source.read_text()))
    assert named and [path for path in sorted(named) if not (ROOT / path).exists()] == []
