"""Whole functions as graphs: tracing, shapes, gradients, stages and plans. Nothing here runs a kernel."""
