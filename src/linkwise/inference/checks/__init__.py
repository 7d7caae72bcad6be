"""Tests of whether a model suits its data, with what to try if it does not."""

from linkwise.inference.checks.overdispersion import overdispersion_note
from linkwise.inference.checks.result import Checks
from linkwise.inference.checks.run import run_checks

__all__ = ["Checks", "overdispersion_note", "run_checks"]
