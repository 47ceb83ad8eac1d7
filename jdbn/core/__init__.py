"""Pytrees, numerics and checks that know nothing of data or models."""
