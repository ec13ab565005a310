"""Speed, measured beside the peers in one run. See `python -m benchmarks --help`."""
