"""A function at many orders at once: `recurrence.py` fills a table from the seeds that each family gives."""
