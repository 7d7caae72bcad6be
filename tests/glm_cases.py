"""What the tests of GLMs and their inference share."""

import json
from pathlib import Path

import numpy as np

REFERENCE = json.loads((Path(__file__).parent / "reference/glm.json").read_text())
DATA = REFERENCE["data"]
LIMITS = ("conf_low", "conf_high")


def columns(table, *names):
    return np.column_stack([np.asarray(table[name], dtype=float) for name in names]).squeeze()


def close(got, expected, rtol=1e-7, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, dtype=float), np.asarray(expected, dtype=float), rtol=rtol, atol=atol)
