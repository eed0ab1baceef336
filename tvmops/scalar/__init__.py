"""A small language for IEEE-exact scalar formulas. It needs no TVM, so the runtime can read the operator registry."""
