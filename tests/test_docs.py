import re

import pytest

import mechopt as mo
from tests.support.problems import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks(page, "python"))
    assert "assert" in source
    exec(source, {})


def test_problem_files_load(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "toml")]
    assert texts
    for text in texts:
        (tmp_path / "problem.toml").write_text(text)
        assert mo.load_problem(tmp_path / "problem.toml").describe()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in mo.__all__ if getattr(mo, name).__name__ != name or f"`{name}" not in manual] == []


@pytest.mark.parametrize("family", sorted(set(dir(mo)) - set(mo.__all__)))
def test_every_name_of_a_family_is_documented(family):
    manual, module = "".join(page.read_text() for page in PAGES), getattr(mo, family)
    assert [name for name in module.__all__ if not hasattr(module, name) or f"`{name}" not in manual] == []
