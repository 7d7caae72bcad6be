"""Intervals, tests, effects and diagnostics, written once against a fitted model."""
