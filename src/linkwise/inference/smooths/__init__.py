"""The inference that is particular to smooths."""
