"""Variables and terms: each learns its state once and then builds its columns."""
