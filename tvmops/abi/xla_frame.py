"""How XLA calls a kernel. Every CPU module holds one FFI handler, which serves all kernels, also those for CUDA.

A custom call has three attributes, and holds no address, so JAX's caches can keep it:

    image    64-bit words: a `Header`, the arguments of each call as apache-tvm-ffi packs them, and what they point to
    kernel   its name, for people who read the program
    patches  pairs of a word of the image and what to add to it: a `Base`, or the number of a buffer for its address

The handler patches a copy of the image. So a kernel sees XLA's buffers in any shape and type, with no copy.
"""

from enum import IntEnum

HANDLER = "tvmops_xla_handler"
KERNELS = "tvmops_xla_kernels"
"""A word that points to a list of (next, key, tvm-ffi function). It only grows, so it is read without a lock."""


class Header(IntEnum):
    """The first words of an image."""

    ON_GPU = 0
    ARGUMENTS = 1  # of each call, which is followed by room for its result
    PIECES = 2  # the first calls, which threads may share
    CALLS = 3  # the rest follow in order
    HELPERS = 4  # how many of XLA's threads to ask for help
    KERNEL = 5  # its key, which the handler replaces by the function
    # The handler's counters, which start at 0.
    CLAIMED = 6
    DONE = 7
    RELEASED = 8
    FAILURES = 9
    ERROR = 10


class Base(IntEnum):
    IMAGE = -1
    GPU = -2  # its number, in the upper half of the word
