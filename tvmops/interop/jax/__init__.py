"""JAX. `binding.py` is the way in."""
