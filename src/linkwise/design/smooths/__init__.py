"""The smooth and random terms of an additive model's design."""
