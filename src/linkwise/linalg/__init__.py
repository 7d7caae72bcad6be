"""Products and factorisations. Arrays only."""
