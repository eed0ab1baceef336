"""The binding of JAX. Calls arrive at `binding.py`."""
