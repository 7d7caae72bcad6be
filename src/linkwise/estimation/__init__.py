"""The Newton solver, the objectives that it minimises, and the outer criteria."""
