"""`NARX`: a model of a series that reads a fixed number of its past values."""
