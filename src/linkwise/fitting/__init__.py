"""The Newton solver, the surfaces that it minimises, and the outer criteria."""
