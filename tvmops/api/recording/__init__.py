"""Runs a Python function on stand-ins for its arrays, and records its operations on a tape."""
