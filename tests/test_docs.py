import doctest
import importlib
import pkgutil
import re
import shlex

import numpy as np
import pytest

import likeliest as lk
from benchmarks import summary
from tests.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The GPU modules need an extra that the test command does not install, and have no examples.
MODULES = [
    module.name
    for module in pkgutil.walk_packages(lk.__path__, "likeliest.")
    if "__" not in module.name and not module.name.startswith("likeliest.gpu.")
]
REAL_DATA = {"tnseq": "tnseq/sites74605", "genes": "dna", "tagging": "text", "monitoring": "series"}


@pytest.fixture(autouse=True)
def _change_to_a_directory_with_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def test_docstring_examples(tmp_path):
    names = {"lk": lk, "np": np, "directory": tmp_path}
    results = [doctest.testmod(importlib.import_module(m), extraglobs=names) for m in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_and_links(page, cli, tmp_path, request):
    if page.stem in REAL_DATA:
        for path in (request.getfixturevalue("shared") / "data" / REAL_DATA[page.stem]).iterdir():
            (tmp_path / path.name).symlink_to(path)
    if page.stem == "switching":
        pytest.importorskip("hmmlearn")
    text = page.read_text(encoding="utf-8")
    examples_text = "\n\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(examples_text, {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0
    for model in re.findall(r"```json\n(.*?)```", text, re.DOTALL):
        (tmp_path / "model.json").write_text(model)
        assert lk.load("model.json").states
    for command, expected in re.findall(
        r"^\$ likeliest (.*)\n((?:(?![$`]).*\n)*)", text, re.MULTILINE
    ):
        status, out, _ = cli(*shlex.split(command))
        assert status == 0
        assert doctest.OutputChecker().check_output(
            expected, out, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        ), out
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("page", summary.PAGES, ids=lambda page: page.name)
def test_published_tables_equal_the_stored_results(page):
    text = page.read_text(encoding="utf-8")
    assert text == summary.update_text(text), "run python -m benchmarks.summary"
