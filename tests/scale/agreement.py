"""The models that every kind of source must fit as it does a table in memory."""

import numpy as np
import pandas as pd

MODELS = {
    "factors": {"formula": "count ~ x + z * site + dose", "family": "poisson", "exposure": "years"},
    "transforms": {"formula": "event ~ ns(x, 4) + poly(scale(z), 2) + I(years > median(years))", "family": "binomial"},
    "level order": {
        "formula": "amount ~ interaction(site, batch > 9) + factor(batch)",
        "family": "gamma",
        "link": "log",
    },
    "missing part": {"formula": "amount ~ I(late == 'u') + relevel(site, 'west') + x + I(x^2)", "weights": "times"},
    "frequency": {"formula": "count ~ bs(x, 5) + z", "family": "quasipoisson", "frequency": "times"},
    "aliased": {"formula": "amount ~ z + years + I(z - years)"},
    "separated": {"formula": "I(event & site != 'east') ~ z + relevel(site, 'west')", "family": "binomial"},
    "robust": {"formula": "count ~ z + site", "family": "poisson", "vcov": "HC3"},
    "clustered": {"formula": "event ~ z + site", "family": "binomial", "cluster": "clinic"},
    "zero": {"formula": "count ~ x + site", "family": "negative_binomial", "zero": "~ z", "hurdle": True},
    "dispersion": {"formula": "amount ~ x + site", "family": "gamma", "link": "log", "dispersion": "~ z + site"},
}


def assert_same_fit(fit, expected, tolerance=1e-9):
    assert fit.names == expected.names
    assert (fit.nobs, fit.n_dropped) == (expected.nobs, expected.n_dropped)
    for name in ("coef", "se", "deviance", "null_deviance", "dispersion", "loglik"):
        np.testing.assert_allclose(getattr(fit, name), getattr(expected, name), rtol=tolerance, err_msg=name)


def assert_same_table(table, expected, tolerance=1e-9):
    table, expected = (pd.DataFrame({name: list(part[name]) for name in part.columns}) for part in (table, expected))
    pd.testing.assert_frame_equal(table, expected, rtol=tolerance, atol=1e-12, check_dtype=False)
