"""PyTorch. `binding.py` is the way in."""
