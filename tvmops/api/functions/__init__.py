"""The callable objects behind `jit`, the transforms and `load`, and what they cache between calls."""
