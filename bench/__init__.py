"""Accuracy studies and timings of jdbn beside its peers: `python -m bench NAME`."""
