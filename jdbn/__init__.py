"""Deep belief networks for nonlinear systems, in functional JAX."""
