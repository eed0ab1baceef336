"""Timing the operators beside other libraries."""
