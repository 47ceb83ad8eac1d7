"""Many fits at once: stacked configs, ensembles and sweeps."""
