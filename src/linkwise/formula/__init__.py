"""R's formula and expression language: text to tree. Knows no data."""
