"""The pages that are generated or that link to each other are current."""

import re
import runpy

from oracles import ROOT


def test_supported_page_follows_the_tables():
    assert (ROOT / "docs/supported.md").read_text() == runpy.run_path(ROOT / "tools/supported.py")["page"]()


def test_readme_lists_every_page_and_links_resolve():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme] == []
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        links = re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == []
