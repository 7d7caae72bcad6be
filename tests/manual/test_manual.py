"""The manual's examples run, its links resolve, and its reference pages are true to the code."""

import inspect
import re
import shlex
import shutil
import string
import tomllib
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import linkwise as lw
from linkwise.cli import main

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")), *DOCS]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, *languages):
    """Each block after enough blank lines that a traceback gives its line in the page."""
    text = read(page)
    return ["\n" * text.count("\n", 0, at.start(2)) + at[2] for at in FENCE.finditer(text) if at[1] in languages]


def commands(page):
    """The arguments of each call of linkwise in the page's shell blocks, with their variables filled in."""
    variables, found = {}, []
    for line in "".join(blocks(page, "sh", "bash", "shell")).replace("\\\n", " ").splitlines():
        for step in line.split(" && "):
            if assignment := re.fullmatch(r'(\w+)="(.*)"', step):
                variables[assignment[1]] = assignment[2]
            elif re.match(r"(\S*/)?linkwise ", step):
                found.append(shlex.split(string.Template(step).substitute(variables), comments=True)[1:])
    return found


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", re.sub(r"\]\(.*?\)", "", heading)).lower().replace(" ", "-") for heading in headings}


def call(name, function):
    """As the reference writes it: with defaults, but without types."""
    given = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in given if each.name != "self"])
    return f"{name}{bare}`".replace("'", '"')


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield tmp_path
    pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, elsewhere):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
    assert namespace["lw"] is lw


@pytest.mark.parametrize("arguments", [each for page in PAGES for each in commands(page)], ids=lambda each: each[0])
def test_commands_run(arguments, elsewhere, capsys):
    assert main(arguments) == 0
    if "-o" in arguments:
        assert (elsewhere / arguments[arguments.index("-o") + 1]).stat().st_size > 1000
    else:
        assert capsys.readouterr().out


def test_every_command_has_an_example():
    assert {each[0] for each in commands("docs/command-line.md")} == {"fit", "predict", "plot", "report"}
    assert commands("README.md")


def test_the_tutorial_quotes_the_summary():
    fit = lw.glm("cbind(damage, 6 - damage) ~ temp", lw.datasets.challenger(), "binomial")
    (quoted,) = blocks("docs/tutorial.md", "text")
    assert quoted.strip() in str(fit.summary())


def test_the_example_file_is_the_data_set():
    assert read("examples/challenger.csv") == lw.datasets.challenger().write_csv()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", read(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"](docs/{page.name})" not in read("README.md")] == []


@pytest.mark.parametrize("owner", [lw, lw.Fit], ids=lambda owner: owner.__name__)
def test_the_reference_has_every_public_name_and_signature(owner):
    reference, missing = read("docs/api.md"), []
    for name, member in inspect.getmembers(owner):
        if inspect.isfunction(member):
            entry = call(name, member)
        else:
            entry = f"lw.{name}" if inspect.ismodule(member) else f"`{name}`"
        if not name.startswith("_") and entry not in reference:
            missing.append(entry)
    assert not missing


def test_the_reference_has_every_family():
    assert [name for name in lw.families.__all__ if f"`{name}`" not in read("docs/api.md")] == []


def test_the_architecture_has_the_layers_in_order():
    layers = tomllib.loads(read("pyproject.toml"))["tool"]["importlinter"]["contracts"][0]["layers"]
    cells = re.findall(r"^\| `(.*?)` \|", read("docs/architecture.md").partition("\n## ")[0], re.MULTILINE)
    assert [cell.replace("`, `", " | ") for cell in cells] == layers
