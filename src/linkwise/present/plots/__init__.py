"""Each plot draws tables on an Axes. Importing a module here imports matplotlib, so do it late."""
