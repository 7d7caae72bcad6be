"""Formula and data to a frozen recipe and the chunks of the model matrix."""
