"""Intervals that average over the variances, the smoothness and the dispersion (Rue, Martino & Chopin 2009)."""
