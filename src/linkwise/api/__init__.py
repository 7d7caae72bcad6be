"""The three fitters, and the one class of fit that they return."""
