"""Writes and opens exported files."""
