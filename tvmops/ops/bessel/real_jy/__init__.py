"""J and Y of any order, at a real argument."""
