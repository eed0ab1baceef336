"""The Bessel family, with all of its mathematics."""
