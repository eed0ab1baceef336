// What a kernel that g++ compiled and the fake driver know of each other.
enum class Collective { sync_block, sync_warp, ballot, shuffle, shuffle_xor, shuffle_down };

// An element of shared memory: who wrote and read it last.
struct Cell {
  struct Access { unsigned long launch_block; unsigned thread, block_barriers, warp_barriers; bool by_several, by_warps; } write, read;
};

struct Gpu {
  struct { unsigned x; } block, thread;
  // Waits for the rest of the warp or the block, which must come from the same line.
  unsigned long (*meet)(Collective, int line, unsigned mask, unsigned long value, unsigned lane);
  void (*touch)(Cell* cells, long length, long index, bool writes);
};

// The driver finds it under the kernel's name with "_entry" added.
struct Entry {
  void (*run_thread)(Gpu*, void** arguments);
  unsigned count;
  unsigned char sizes[1024];  // of its parameters
};

template <unsigned long... place> struct Places {};
