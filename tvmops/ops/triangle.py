"""tril and triu."""

from .registry import Triangle, register

register(Triangle("tril", "Each matrix with the elements above its k-th diagonal zeroed.", lambda at, k: at <= k))
register(Triangle("triu", "Each matrix with the elements below its k-th diagonal zeroed.", lambda at, k: at >= k))
