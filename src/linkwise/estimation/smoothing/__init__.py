"""Chooses smoothing parameters by REML, ML or GCV. Penalties are diagonal: see terms/bases/diagonal.py."""
