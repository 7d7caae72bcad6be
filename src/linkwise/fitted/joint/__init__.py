"""Fitted models whose coefficients are estimated jointly with a family's own parameter or a zero part."""
