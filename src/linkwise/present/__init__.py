"""Summaries, plots and the report. They draw tables and compute no statistics."""
