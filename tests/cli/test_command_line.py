"""The commands, against the library that they call."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linkwise as lw
from linkwise.cli import main

PROGRAM = [sys.executable, "-m", "linkwise"]
INTERVAL = ("estimate", "conf_low", "conf_high")
POISSON = ("y ~ x + g", "--family", "poisson")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rng, n = np.random.default_rng(7), 90
    x, herd = rng.normal(size=n), np.arange(n) % 9
    columns = {
        "x": x,
        "g": ["=cmd()", "b, c", "d"] * 30,
        "herd": herd,
        "t": rng.integers(1, 4, n),
        "yes": rng.random(n) < 0.5,
    }
    columns["y"] = rng.poisson(np.exp(1 + x / 2 + rng.normal(size=9)[herd] / 2)) * (rng.random(n) < 0.85)
    path = tmp_path_factory.mktemp("cli") / "data.csv"
    pl.DataFrame(columns).write_csv(path)
    return str(path)


@pytest.fixture(scope="module")
def fit(file):
    return lw.glm("y ~ x + g", file, "poisson")


@pytest.fixture
def run(file, capsys):
    def running(command, *arguments):
        assert main([command, file, *arguments]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed, parse_constant=pytest.fail) if "json" in arguments else printed

    return running


def same(records, table, columns=INTERVAL):
    for name in columns:
        assert_allclose([float(record[name]) for record in records], table[name], rtol=1e-9)


def test_fit_prints_the_summary_and_the_intervals(run, fit):
    text = run("fit", *POISSON)
    assert text.startswith(str(fit.summary()).split("\n\nNote")[0])
    assert "95% confidence intervals (profile likelihood with the r* correction)" in text


def test_advice_names_options_and_not_arguments(run):
    assert "Try --family negative_binomial" in " ".join(run("fit", "I(y^2) ~ 1", "--family", "poisson").split())


def test_fit_reaches_the_inference(run, fit):
    options = ["--level", "0.9", "--exponentiate", "--estimate", "-Intercept / x", "--test", "x = 0.4", "--anova", "3"]
    found = run("fit", *POISSON, *options, "--means", "g", "--slopes", "x", "--method", "wald", "--format", "json")
    same(found["coefficients"], fit.confint(level=0.9, method="wald", exponentiate=True))
    same(found["coefficients"], fit.coefficients(), ["p_value"])
    same(found["estimates"], fit.estimate("-Intercept / x", 0.9, "wald"))
    same(found["tests"], fit.test("x = 0.4", "wald"), ["p_value"])
    same(found["anova"], fit.anova(3, "wald"), ["statistic"])
    same(found["means"], fit.means("g", level=0.9, method="wald"))
    same(found["slopes"], fit.slopes("x", level=0.9, method="wald"))
    assert (found["aic"], found["nobs"], found["method"]) == (fit.aic, 90, "wald")


@pytest.mark.parametrize(
    ("fitter", "formula", "arguments", "options"),
    [
        ("glm", "y ~ x", "--exposure t --vcov HC3", {"exposure": "t", "vcov": "HC3"}),
        (
            "glm",
            "y ~ x",
            "--frequency t --offset x --cluster herd",
            {"frequency": "t", "offset": "x", "cluster": "herd"},
        ),
        ("glm", "y ~ x", "--weights t --link sqrt --start 2,0", {"weights": "t", "link": "sqrt"}),
        ("glm", "y ~ x", "--zero ~x --hurdle", {"zero": "~ x", "hurdle": True}),
        ("glm", "y ~ x", "--firth", {"firth": True}),
        ("gam", "y ~ s(x)", "--smoothing GCV --select", {"method": "GCV", "select": True}),
        ("gam", "y ~ s(x)", "--method ML", {"method": "ML"}),
        ("glmm", "y ~ x + (1 | herd)", "--quadrature 1", {"quadrature": 1}),
    ],
)
def test_the_formula_picks_the_fitter_and_the_options_reach_it(run, file, fitter, formula, arguments, options):
    found = run("fit", formula, "--family", "poisson", *arguments.split(), "--format", "json")
    table = getattr(lw, fitter)(formula, file, "poisson", **options).coefficients()
    for name in ("estimate", "std_error"):
        assert_allclose([row[name] for row in found["coefficients"]], table[name], rtol=1e-6)


def test_infinite_estimates_are_strict_json(run):
    found = run("fit", "I(x > 0) ~ x", "--family", "binomial", "--format", "json")
    assert [found["coefficients"][1][name] for name in ("estimate", "std_error", "conf_high")] == [
        "Infinity",
        None,
        "Infinity",
    ]
    assert "Separation" in found["notes"][0]


def test_predict_crosses_the_values_and_keeps_csv_inert(run, fit):
    text = run(
        "predict", *POISSON, "--at", "x=-1:0:0.5", "--at", 'g==cmd(),"b, c"', "--simultaneous", "--format", "csv"
    )
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["x"], row["g"]) for row in rows[:3]] == [("-1.0", "'=cmd()"), ("-1.0", "b, c"), ("-0.5", "'=cmd()")]
    same(rows, fit.predict({"x": np.repeat([-1, -0.5, 0], 2), "g": ["=cmd()", "b, c"] * 3}, simultaneous=True))


def test_predict_keeps_every_row_of_a_file(run, fit, tmp_path):
    (new := tmp_path / "new.csv").write_text("x,g\n1,d\nNA,d\n2,d\n")
    rows = run("predict", *POISSON, "--new", str(new), "--interval", "prediction", "--format", "json")["predictions"]
    assert rows[1]["pred_high"] is None
    same(rows[::2], fit.predict_interval({"x": [1, 2], "g": "d"}), ["pred_low", "pred_high", "coverage"])
    assert run("predict", *POISSON, "--new", str(new)).splitlines()[3].split()[:3] == ["NA", "d", "NA"]


def test_predict_says_which_group(run, file):
    formula = "y ~ yes + (1 | herd)"
    rows = run("predict", formula, "--family", "poisson", "--at", "yes=true", "--group", "average", "--format", "json")
    same(rows["predictions"], lw.glmm(formula, file, "poisson").predict({"yes": [True]}, group="average"))


def test_plot_and_report_write_their_files(run, tmp_path):
    run("plot", *POISSON, "x", "--by", "g", "--prediction", "--at", "x=-3,3", "-o", str(tmp_path / "band.png"))
    assert (tmp_path / "band.png").read_bytes().startswith(b"\x89PNG")
    run("report", "t ~ 1", "--title", "Years", "-o", str(tmp_path / "page.html"))
    assert "<h1>Years</h1>" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit"], "Missing argument 'FORMULA'"),
        (["fit", "y ~ X"], "Did you mean 'x'?"),
        (["fit", "y ~ x", "--famly", "poisson"], "--family"),
        (["fit", "y ~ x", "--family", "poison"], "--family 'poison' is not offered"),
        (["fit", "y ~ x", "--level", "95"], "between 0 and 1"),
        (["fit", "y ~ x", "--vcov", "HC3", "--method", "profile"], "Use --method wald"),
        (["fit", "y ~ x", "--quadrature", "5"], "no random effect"),
        (["fit", "y ~ x", "--theta", "2"], "--family negative_binomial"),
        (["predict", "y ~ x + g", "--at", "x=1"], "Add --at g=VALUE"),
        (["predict", "y ~ x", "--at", "x=one"], "needs numbers"),
        (["predict", "y ~ x", "--at", "x"], "NAME=VALUES"),
        (["predict", "y ~ x", "--at", "x=0:1e12"], "past the limit"),
        (["predict", "y ~ x", "--offset", "t", "--at", "x=1"], "Add --at t=VALUE"),
        (["predict", "y ~ g", "--at", "g=e"], "not fitted to"),
        (["plot", "y ~ x", "-o", "band.doc"], ".png, .pdf, .svg"),
        (["report", "y ~ x", "-o", "no/such/folder.html"], "no folder"),
    ],
)
def test_a_mistake_is_one_message_and_status_two(file, capsys, arguments, words):
    assert main([arguments[0], file, *arguments[1:]]) == 2
    out, error = capsys.readouterr()
    assert not out and error.startswith("Error: ") and error.count("Error") == 1 and words in error


def test_the_data_are_never_overwritten(file, capsys):
    assert main(["report", file, "y ~ x", "-o", file]) == 2
    assert "overwrite" in capsys.readouterr().err


def test_fit_loads_nothing_that_it_does_not_need(file):
    code = "import sys; from linkwise.cli import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, "fit", file, *POISSON], capture_output=True, text=True
    ).stderr.split()
    assert "linkwise.present.summary" in loaded
    assert not {"matplotlib", "jinja2", "pandas", "rich", "scipy.stats", "scipy.optimize", "scipy.sparse"} & set(loaded)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_closed_pipe_ends_it_quietly(file):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "predict", file, "y ~ x"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_it_quietly(file):
    code = (
        "import os, signal, sys, linkwise.cli.analysis as analysis; from linkwise.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "analysis.describe = lambda fit: os.kill(os.getpid(), signal.SIGINT) or {}\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    done = subprocess.run([sys.executable, "-c", code, "fit", file, "y ~ x"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (128 + signal.SIGINT, b"", b"")
