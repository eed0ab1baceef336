"""Turns tensor expressions into modules. It needs the `compiler` extra."""
