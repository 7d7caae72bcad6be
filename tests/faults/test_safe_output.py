"""Output is whole or absent, spares the data, is labelled truly, and holds nothing live."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import linkwise as lw
from linkwise.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and limits on the size of files")
RAW = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
LIVE = "\x1b[2J\x07\x9b\u202e"


@pytest.fixture
def data():
    rng = np.random.default_rng(2)
    x, g = rng.normal(size=120), np.repeat(np.arange(6), 20)
    return pl.DataFrame({"x": x, "g": g, "y": np.sin(x) + g / 2 + rng.normal(size=120)})


@pytest.fixture
def file(data, tmp_path):
    data.write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def limited(*arguments, **options):
    code = "import resource, sys, linkwise.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    command = [sys.executable, "-Buc", f"{code}; sys.exit(linkwise.cli.main())", *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)


@pytest.mark.parametrize("name", ["a.docx", "a.pdf", "a.csv", "a"])
def test_an_ending_that_is_not_offered_is_refused(file, name, tmp_path):
    with pytest.raises(lw.OptionError, match=r"\.html"):
        lw.glm("y ~ x", file).report(tmp_path / name)
    assert main(["report", str(file), "y ~ x", "-o", str(tmp_path / name)]) == 2
    assert list(tmp_path.iterdir()) == [file]


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(("command", "name"), [("report", "out.html"), ("plot", "out.png")])
def test_the_data_are_not_replaced_by_another_name(file, link, command, name, tmp_path):
    before = file.read_bytes()
    link(file, tmp_path / name)
    for data in (file, tmp_path / name):
        assert main([command, str(data), "y ~ x", "-o", str(tmp_path / name)]) == 2
    assert file.read_bytes() == (tmp_path / name).read_bytes() == before


def test_a_report_does_not_replace_the_data_of_its_fit(file):
    export = file.rename(file.with_suffix(".html"))
    with pytest.raises(lw.OptionError, match="overwrite the data"):
        lw.glm("y ~ x", export).report(export)


@posix
def test_a_link_does_not_lead_a_report_onto_a_part_of_a_folder(data, tmp_path):
    (tmp_path / "parts").mkdir()
    data.write_parquet(tmp_path / "parts/0001")
    (tmp_path / "out.html").symlink_to(tmp_path / "parts/0001")
    with pytest.raises(lw.OptionError):
        lw.glm("y ~ x", tmp_path / "parts").report(tmp_path / "out.html")
    assert pl.read_parquet(tmp_path / "parts/0001").equals(data)


@posix
def test_a_replaced_report_keeps_its_link_and_its_permissions(data, tmp_path):
    (tmp_path / "old.html").touch(0o600)
    (tmp_path / "latest.html").symlink_to(tmp_path / "old.html")
    lw.glm("y ~ 1", data).report(tmp_path / "latest.html")
    assert "</html>" in (tmp_path / "old.html").read_text()
    assert (tmp_path / "old.html").stat().st_mode & 0o777 == 0o600


@posix
@pytest.mark.parametrize(("command", "name"), [("report", "out.html"), ("plot", "out.svg")])
def test_a_cut_file_leaves_the_old_one(file, command, name, tmp_path):
    (tmp_path / name).write_text("yesterday's")
    done = limited(command, file, "y ~ x", "-o", tmp_path / name)
    assert (done.returncode, (tmp_path / name).read_text()) == (1, "yesterday's")
    assert "cannot be written" in done.stderr and len(list(tmp_path.iterdir())) == 2


@posix
@pytest.mark.parametrize("layout", ["text", "csv", "json"])
def test_cut_standard_output_is_a_failure(file, layout, tmp_path):
    with (tmp_path / "out").open("w") as out:
        done = limited("predict", file, "y ~ x", "--format", layout, stdout=out)
    assert (done.returncode, done.stderr.count("Error")) == (1, 1)


@pytest.fixture
def hostile(data):
    return data.with_columns(pl.format(f"{LIVE}{{}}", "g").alias("g")).rename(lambda name: name + LIVE)


MODELS = {
    lw.glm: f"`y{LIVE}` ~ `x{LIVE}` + I(`x{LIVE}` + 1e-4 * `x{LIVE}`^2) + `g{LIVE}`",
    lw.gam: f"`y{LIVE}` ~ s(`x{LIVE}`, k = 4) + `g{LIVE}`",
    lw.glmm: f"`y{LIVE}` ~ `x{LIVE}` + (1 | `g{LIVE}`)",
}


@pytest.mark.parametrize("fitter", MODELS)
def test_no_control_character_is_printed(hostile, fitter, tmp_path, capsys):
    fit = fitter(MODELS[fitter], hostile)
    print(fit, fit.summary(), fit.check())
    hostile.write_parquet(file := tmp_path / f"{LIVE}.parquet")
    for layout in ("text", "csv", "json"):
        assert main(["fit", str(file), MODELS[fitter], "--method", "wald", "--format", layout]) == 0
        assert main(["predict", str(file), MODELS[fitter], "--format", layout]) == 0
    assert main(["plot", str(file), MODELS[fitter], f"x{LIVE}", "-o", str(file.with_suffix(".svg"))]) == 0
    assert main(["fit", str(file), "y ~ x", f"--{LIVE}"]) == 2
    printed = "".join(capsys.readouterr())
    assert r"\x1b[2J" in printed and not RAW.search(printed)
    assert r"\x1b" in "".join(ElementTree.parse(file.with_suffix(".svg")).getroot().itertext())


def test_no_control_character_is_in_an_error(hostile):
    fit = lw.glm(MODELS[lw.glm], hostile)
    for mistake in (
        lambda: lw.glm("y ~ x", hostile),
        lambda: lw.glm(f"y ~ {LIVE}", hostile),
        lambda: lw.glm("y ~ x", f"{LIVE}.csv"),
        lambda: fit.predict({f"x{LIVE}": [0], f"g{LIVE}": ["new\nError: forged"]}),
    ):
        with pytest.raises(lw.LinkwiseError) as caught:
            mistake()
        assert r"\x1b" in str(caught.value) and not RAW.search(str(caught.value))
        assert "\nError" not in str(caught.value)


def test_no_cell_is_live_whatever_a_spreadsheet_splits_on(tmp_path, capsys):
    labels = ["=A1", " +A1", "a;=A1", "a\t@A1", "a\r-A1", "\uff1dA1", "-2.5", "a-b"]
    pl.DataFrame({"=g": labels * 2, "y": range(16)}).write_parquet(tmp_path / "a.parquet")
    assert main(["predict", str(tmp_path / "a.parquet"), "y ~ factor(`=g`)", "--format", "csv"]) == 0
    cells = [row[0] for row in csv.reader(io.StringIO(capsys.readouterr().out))]
    assert cells[:9] == ["'=g", "'=A1", "' +A1", "a;'=A1", "a\t'@A1", "a\n'-A1", "'\uff1dA1", "-2.5", "a-b"]


@pytest.mark.parametrize(
    ("formula", "options", "kind", "label"),
    [
        ("y ~ x", [], "ML", "AIC"),
        ("y ~ x + (1 | g)", [], "REML", "REML AIC"),
        ("y ~ x + (1 | g)", ["--criterion", "ML"], "ML", "AIC"),
        ("y ~ s(x) + (1 | g)", [], "conditional", "conditional AIC"),
    ],
)
def test_an_aic_says_which_kind_it_is(file, formula, options, kind, label, capsys):
    command = ["fit", str(file), formula, "--method", "wald", *options]
    main(command)
    assert re.findall(r"(?:\w+ )?AIC", capsys.readouterr().out) == [label]
    main([*command, "--format", "json"])
    assert json.loads(capsys.readouterr().out)["aic_kind"] == kind


def test_a_comparison_says_which_kind_its_aics_are(data):
    small, large = (lw.glmm(f"y ~ x + ({terms} | g)", data) for terms in ("1", "x"))
    assert lw.anova(small, large)["aic_kind"].to_list() == ["REML", "REML"]
    assert "aic_kind" not in lw.anova(lw.glmm("y ~ 1 + (1 | g)", data), small).columns
