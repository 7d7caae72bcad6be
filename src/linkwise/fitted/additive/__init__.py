"""A fitted generalized additive model."""
