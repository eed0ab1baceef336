"""Static counts from the machine code of CUDA modules. They need no GPU, and are not timings."""
