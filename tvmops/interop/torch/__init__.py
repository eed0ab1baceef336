"""The binding of PyTorch. Importing it registers the operators in `torch.ops.tvmops`."""

from .binding import LIBRARY

__all__ = ["LIBRARY"]
