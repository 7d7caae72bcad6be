import numpy as np
import pytest
from glm_cases import DATA, LIMITS, REFERENCE, close, columns

import linkwise as lw

EFFECTS = {name: np.array(table).T for name, table in REFERENCE["effects"].items()}
RATES = lw.glm("count ~ x + a * b + offset(log(years))", DATA, family="poisson")
LOGISTIC = lw.glm("event ~ x + z + a * b", DATA, family="binomial")


@pytest.fixture(params=REFERENCE["models"])
def case(request):
    case = REFERENCE["models"][request.param]
    return lw.glm(case["formula"], DATA, family=case["family"], link=case["link"]), case


def test_profile_limits_are_exact_roots(case):
    fit, expected = case
    assert (
        np.abs(columns(fit.confint(method="profile"), *LIMITS) - expected["profile"]) < 1e-7 * fit.se[:, None]
    ).all()


@pytest.mark.parametrize("kind", ["lr_1", "score_1", "lr_2", "wald_2", "lr_3", "wald_3"])
def test_anova_equals_r_and_car(case, kind):
    fit, expected = case
    table, expected = fit.anova(int(kind[-1]), kind[:-2]), expected["anova"][kind]
    assert list(table["term"]) == expected["term"]
    close(table["df"], expected["df"])
    chi_square = columns(table, "statistic") * (columns(table, "df") if "df_resid" in table.columns else 1)
    close(chi_square * (fit.dispersion if kind.endswith("1") else 1), expected["value"], 1e-6)


@pytest.mark.parametrize("adjust", REFERENCE["adjusted"])
def test_adjusted_p_values(adjust):
    close(RATES.coefficients(adjust=adjust)["p_value"], REFERENCE["adjusted"][adjust], 1e-6)


def test_means_equal_emmeans():
    close(columns(RATES.means("a"), "estimate", "std_error", *LIMITS), EFFECTS["rate_means"], 1e-6)
    at = RATES.means(["a", "b"], at={"x": 2, "years": 10})
    close(columns(at, "estimate", "std_error"), EFFECTS["rate_means_at"], 1e-6)


def test_contrasts_equal_emmeans():
    everything = ("estimate", "std_error", *LIMITS, "p_value")
    ratios = RATES.contrasts("a", "ratio", within="b", adjust=None, method="wald")
    assert list(ratios["term"]) == ["q / p", "r / p", "r / q"] * 2
    close(columns(ratios, *everything), EFFECTS["rate_ratios"], 1e-6)
    odds = LOGISTIC.contrasts("a", "odds_ratio", reference="q", adjust="holm", method="wald")
    close(columns(odds, "estimate", "std_error", "p_value"), EFFECTS["odds_ratios"], 1e-6)
    close(
        columns(LOGISTIC.contrasts("a", adjust="bonferroni", method="wald"), *everything),
        EFFECTS["risk_differences"],
        1e-6,
    )


def test_default_adjustment_is_near_tukeys():
    # Tukey's is exact only for a balanced design.
    table = lw.glm("size ~ x + a + b", DATA).contrasts("a")
    close(columns(table, "estimate", "std_error"), EFFECTS["tukey"][:, :2], 1e-6)
    close(table["p_value"], EFFECTS["tukey"][:, 4], 0.03)


def test_averages_over_the_data_equal_marginaleffects():
    close(columns(LOGISTIC.means("a", average="data"), "estimate", "std_error"), EFFECTS["standardised"], 1e-5)
    close(columns(LOGISTIC.slopes("x", by="b"), "estimate", "std_error"), EFFECTS["average_slopes"], 1e-5)
