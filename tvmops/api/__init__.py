"""What users call: the operators, `jit`, the transforms, `export` and `load`."""
