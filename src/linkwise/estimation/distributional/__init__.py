"""Likelihoods over the coefficients together with a family's own parameter or a zero part."""
