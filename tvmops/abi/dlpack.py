"""DLPack's numbers for the kinds of memory."""

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
HOST_DEVICE_TYPES = (CPU, CUDA_HOST, CUDA_MANAGED)
"""What a CPU kernel can read: ordinary memory, and that which CUDA has pinned or manages."""
HOST_ARRAY_TYPES = (CPU, CUDA_HOST)
"""What another library's array is taken to the CPU for. Managed memory may have GPU work queued on it."""
