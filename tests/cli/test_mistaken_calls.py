"""Habits from R and statsmodels get the right answer, or the way to ask for it."""

import pytest

import linkwise as lw
from linkwise.cli import main

MODEL = "cbind(damage, 6 - damage) ~ temp"
DATA = lw.datasets.challenger()


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda fit: fit.predict(newdata=DATA), "Use new="),
        (lambda fit: fit.predict(type="response"), "Use scale="),
        (lambda fit: fit.predict(**{"se.fit": True}), "std_error"),
        (lambda fit: fit.residuals(type="pearson"), "Use kind="),
        (lambda fit: fit.confint(alpha=0.1), "level=0.95"),
        (lambda fit: fit.confint(levl=0.9), "Did you mean 'level'"),
        (lambda fit: fit.confint(exponentiate="no"), "True or False"),
        (lambda fit: fit.plot("temp", data=DATA), "True or False"),
        (lambda fit: fit.report(), "missing.*'path'"),
        (lambda fit: fit.anova(fit), r"lw.anova\(small, big\)"),
        (lambda _: lw.glm(DATA, MODEL), "the formula, the data and then the family"),
        (lambda _: lw.glm(MODEL, "binomial", DATA), "the formula, the data and then the family"),
    ],
)
def test_a_mistaken_call_gets_its_remedy(call, advice):
    with pytest.raises(lw.OptionError, match=advice):
        call(lw.glm(MODEL, DATA, "binomial"))


def test_an_error_inside_a_correct_call_is_left_alone():
    with pytest.raises(lw.OptionError, match="scale='odds' is not offered"):
        lw.glm(MODEL, DATA, "binomial").predict(scale="odds")


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial(link=probit)", "probit"), ('binomial("cloglog")', "cloglog"), ("Binomial()", "logit")],
)
def test_a_family_may_be_written_as_a_call(family, link):
    assert lw.glm(MODEL, DATA, family).deviance == lw.glm(MODEL, DATA, "binomial", link=link).deviance


def test_a_table_longer_than_one_write_is_printed_whole_and_aligned(tmp_path, capsys):
    (path := tmp_path / "few.csv").write_text("y,x\n1,1\n3,2\n2,3\n5,4\n")
    assert main(["predict", str(path), "y ~ x", "--at", "x=1:25000"]) == 0
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [int(row.split()[0]) for row in rows] == list(range(1, 25001))
    assert len(set(map(len, rows))) == 1


def test_the_fitters_explain_their_arguments():
    with pytest.raises(lw.OptionError, match="Use vcov="):
        lw.glm(MODEL, DATA, cov_type="HC3")
    with pytest.raises(lw.OptionError, match="Use quadrature="):
        lw.glmm(MODEL, DATA, nAGQ=5)
    with pytest.raises(lw.OptionError, match="True or False"):
        lw.glm(MODEL, DATA, "binomial", firth="no")
