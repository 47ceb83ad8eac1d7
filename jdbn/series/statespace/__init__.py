"""`StateSpace`: a linear state-space model from a subspace fit, plus a DBN."""
