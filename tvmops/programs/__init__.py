"""`tvmops.te.compile`: runs the kernels that `compiler/programs` makes of `te.compute` stages."""
