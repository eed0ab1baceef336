"""Writes the header and the library of `export_c`. Only `source` and `library` import TVM."""
