import numpy as np
import pytest
from glm_cases import close

import linkwise as lw

POLICIES = {"cost": [2, 0, 5, 3, 9, 0, 7], "claims": [1, 0, 2, 1, 3, 0, 1], "age": [1, 2, 3, 4, 5, 6, 7]}
CLAIMED = {name: np.array(column)[np.array(POLICIES["claims"]) > 0] for name, column in POLICIES.items()}


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "link": "log", "weights": "claims"},
        {"family": "gamma", "link": "log", "frequency": "claims"},
        {"family": "poisson", "weights": "claims", "exposure": "claims"},
    ],
)
def test_a_row_without_weight_need_not_suit_the_model(options):
    whole, claimed = (lw.glm("cost ~ age", data, **options) for data in (POLICIES, CLAIMED))
    close([*whole.coef, *whole.se, whole.aic], [*claimed.coef, *claimed.se, claimed.aic])
    assert len(whole.fitted()) == 7
    assert "nan" not in str(whole.summary()).lower()
