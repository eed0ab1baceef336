"""Measuring the kernels' errors against exact values.

A *reference* holds exact values in long double, whose range and precision exceed those of every kernel. For most
operators, `spec_samples` and `spec_exact` make one from the `Spec`. A function of one real variable declares enough to
be checked at every input: its reference has the shape (4, n), for the value and three derivatives at n points, and
`derivative` is the number of a row. Only `exact` and what imports it need python-flint.
"""
