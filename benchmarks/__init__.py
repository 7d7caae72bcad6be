"""Times linkwise against its peers: `python -m benchmarks`, and against itself at many sizes: `benchmarks.wide`."""
