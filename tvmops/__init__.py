"""Differentiable special functions and tensor operators."""
