"""I and K of any order, at a real argument."""
