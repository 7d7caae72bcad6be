"""The public fitters and fit objects."""
