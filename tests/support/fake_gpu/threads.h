// Runs a launch: a block at a time, and in it a warp at a time. A thread that waits for others keeps a stack of its own.
// The process ends with a message where CUDA leaves the outcome undefined: if a lane misses a collective, or if shared
// memory is used out of bounds, unwritten, or by two threads with no barrier between them. A vote is no barrier.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace threads {
constexpr unsigned WARP = 32;
constexpr size_t STACK_BYTES = 2 << 20;

struct Fibre {
  void* place[5];
  char* stack;
};

struct Thread {
  enum { NEW, READY, WAITING, DONE } state;
  Fibre* fibre;
  Collective collective;
  int line;
  unsigned long value, answer;
  unsigned lane, warp_barriers;
};

static Gpu gpu;
static Fibre scheduler;
static std::vector<Fibre*> idle;
static std::vector<Thread> block;
static unsigned long blocks_run;
static unsigned block_barriers;
static const Entry* kernel;
static void** arguments;

static void require(bool holds, const char* fault) {
  if (holds) return;
  fprintf(stderr, "fake GPU: %s, in block %u near thread %u\n", fault, gpu.block.x, gpu.thread.x);
  abort();
}

// swapcontext would make a system call each time.
[[gnu::noipa]] static void jump(Fibre* to) { __builtin_longjmp(to->place, 1); }
[[gnu::noipa]] static void change(Fibre* from, Fibre* to) {
  if (!__builtin_setjmp(from->place)) jump(to);
}

static void serve() {
  for (Fibre* own = idle.back();;) {
    change(own, &scheduler);
    kernel->run_thread(&gpu, arguments);
    block[gpu.thread.x].state = Thread::DONE;
    idle.push_back(own);
  }
}

[[gnu::noipa]] static void add_fibre() {
  auto stack = (char*)mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(stack != MAP_FAILED && !mprotect(stack, 1, PROT_NONE), "there is no memory for a stack");
  idle.push_back(new Fibre{{}, stack});
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack, 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  if (!__builtin_setjmp(scheduler.place)) setcontext(&context);
}

static unsigned long meet(Collective collective, int line, unsigned mask, unsigned long value, unsigned lane) {
  require(mask == ~0u, "a mask leaves lanes out");
  Thread& own = block[gpu.thread.x];
  own = {Thread::WAITING, own.fibre, collective, line, value, 0, lane, own.warp_barriers};
  change(own.fibre, &scheduler);
  return own.answer;
}

static void touch(Cell* cells, long length, long index, bool writes) {
  require(0 <= index && index < length, "shared memory is used out of bounds");
  unsigned thread = gpu.thread.x;
  Cell::Access now{blocks_run, thread, block_barriers, block[thread].warp_barriers};
  auto is_recent = [&](Cell::Access& last) { return last.launch_block == blocks_run && last.block_barriers == block_barriers; };
  auto crosses_warps = [&](Cell::Access& last) { return is_recent(last) && (last.by_warps || last.thread / WARP != thread / WARP); };
  auto races = [&](Cell::Access& last) {
    return crosses_warps(last) || (is_recent(last) && last.warp_barriers == now.warp_barriers && (last.by_several || last.thread != thread));
  };
  Cell& cell = cells[index];
  require(writes || cell.write.launch_block == blocks_run, "shared memory is read before it is written");
  require(!races(cell.write) && !(writes && races(cell.read)), "two threads use shared memory with no barrier between");
  if (!writes) now.by_several = races(cell.read), now.by_warps = crosses_warps(cell.read);
  (writes ? cell.write : cell.read) = now;
}

static void require_together(Thread* first, Thread* end) {
  auto is_with_first = [=](Thread& each) {
    return each.state == first->state && (each.state == Thread::DONE || (each.line == first->line && each.collective == first->collective));
  };
  require(std::all_of(first, end, is_with_first), "a thread misses a collective");
}

static void answer(Thread* warp) {
  unsigned votes = 0;
  for (unsigned lane = 0; lane < WARP; ++lane) votes |= unsigned(warp[lane].value != 0) << lane;
  for (unsigned lane = 0; lane < WARP; ++lane) {
    Thread& own = warp[lane];
    unsigned source = own.collective == Collective::shuffle       ? own.lane % WARP
                      : own.collective == Collective::shuffle_xor ? lane ^ own.lane
                                                                  : lane + own.lane;
    own.answer = own.collective == Collective::ballot ? votes : warp[source < WARP ? source : lane].value;
    own.warp_barriers += own.collective == Collective::sync_warp;
    own.state = Thread::READY;
  }
}

// Until it ends, or waits for the block.
static void run_warp(unsigned first, unsigned end) {
  for (Thread* warp = &block[first];; answer(warp)) {
    for (unsigned number = end; number-- > first;) {
      Thread& own = block[gpu.thread.x = number];
      if (own.state == Thread::NEW) {
        if (idle.empty()) add_fibre();
        own.fibre = idle.back();
        idle.pop_back();
      }
      change(&scheduler, own.fibre);
    }
    require_together(warp, warp + (end - first));
    if (warp->state == Thread::DONE || warp->collective == Collective::sync_block) return;
    require(end - first == WARP, "a warp with too few lanes uses a collective");
  }
}

// Last first, so that a thread which strays into a later one's output shows.
static void run(const Entry* entry, unsigned blocks, unsigned count, void** given) {
  gpu.meet = meet, gpu.touch = touch, kernel = entry, arguments = given;
  for (gpu.block.x = blocks; gpu.block.x--;) {
    block.assign(count, {});
    for (++blocks_run; block[0].state != Thread::DONE; ++block_barriers) {
      for (unsigned warp = (count + WARP - 1) / WARP; warp--;) run_warp(warp * WARP, std::min(count, (warp + 1) * WARP));
      require_together(block.data(), block.data() + count);
    }
  }
}
}  // namespace threads
