"""Fitted models: what each kind of model offers to inference."""
