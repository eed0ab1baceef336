"""The Bessel functions of a complex z and a real order. Start reading at `functions.py`, and then `core.py`."""
