"""`Identify`: a model of a series from u and y alone."""
