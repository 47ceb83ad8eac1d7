"""Pytree, numerical and checking utilities that depend on no other part of jdbn."""
