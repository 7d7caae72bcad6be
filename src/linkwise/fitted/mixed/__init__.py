"""A fitted mixed model: its variance components, its predictions and its small-sample degrees of freedom."""
