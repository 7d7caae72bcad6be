import numpy as np
import pytest
from glm_cases import DATA, REFERENCE, close, columns

import linkwise as lw


@pytest.mark.parametrize("case", REFERENCE["pairs"], ids=lambda case: f"{case['family']}-{case['link']}")
def test_every_family_and_link(case):
    fit = lw.glm(case["formula"], DATA, family=case["family"], link=case["link"], weights="w")
    for name in ("coef", "se", "deviance", "null_deviance", "dispersion"):
        close(getattr(fit, name), case[name], 1e-6)
    close(fit.aic, np.nan if case["aic"] is None else case["aic"], 1e-6)
    close(columns(fit.coefficients(), "p_value"), case["p_value"], 1e-4)


@pytest.mark.parametrize("name", REFERENCE["models"])
def test_robust_errors_equal_sandwich(name):
    case = REFERENCE["models"][name]
    options = {"family": case["family"], "link": case["link"]}
    for kind, errors in case["robust"].items():
        close(lw.glm(case["formula"], DATA, vcov=kind, **options).se, errors, 1e-6)
    clustered = lw.glm(case["formula"], DATA, cluster="site", vcov="HC1", **options)
    close(clustered.se, case["clustered"], 1e-6)
    assert set(clustered.coefficients()["df"]) == {11}


def test_fisher_scoring_can_be_followed_by_hand():
    fit = lw.glm("event ~ x + b", DATA, family="binomial", link="probit", start=[0, 0, 0])
    beta = np.zeros(3)
    for step in fit.trace[1:3]:
        beta = beta + np.linalg.solve(fit.information(beta), fit.score(beta))
        close(step.coef, beta)
    close(np.linalg.inv(fit.information(fit.coef)), fit.vcov(), 1e-6)
    close(fit.score(fit.coef), 0, atol=1e-7)
