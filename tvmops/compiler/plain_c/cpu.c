// The CPU's memory, for calls.c.
#include <stdlib.h>
#include <string.h>

#include "calls.h"

static int with_memory(const Device* device, size_t bytes, int (*work)(void*, char*), void* context) {
  _Alignas(64) char on_stack[4096];  // a small call allocates nothing
  if (bytes <= sizeof on_stack) return work(context, on_stack);
  char* memory = aligned_alloc(64, bytes);
  if (!memory) return OUT_OF_MEMORY;
  int status = work(context, memory);
  free(memory);
  return status;
}

static int copy(const Device* device, void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return OK;
}

const DeviceKind CPU = {kDLCPU, INTERNAL_ERROR, with_memory, copy};
