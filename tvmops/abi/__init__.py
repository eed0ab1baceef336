"""What the compiler and the runtime agree on: kernels, targets, manifests, launch tables, caches and errors."""
