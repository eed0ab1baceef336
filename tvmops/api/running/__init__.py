"""Ways to run a graph other than whole: one operation at a time, one stage at a time, or on masked arrays."""
