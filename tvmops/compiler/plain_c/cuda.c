// A GPU's memory, for calls.c, and the launcher with the two functions of tvm-ffi that it calls.
#include "calls.h"

#define MORE_DRIVER_CALLS(X)                \
  X(cuMemAllocAsync, void**, size_t, void*) \
  X(cuMemFreeAsync, void*, void*)           \
  X(cuMemcpyDtoDAsync_v2, void*, const void*, size_t, void*)
#include "../cuda/launcher.c"

enum { DRIVER_OUT_OF_MEMORY = 2 };  // from cuda.h

static _Thread_local void* current_stream;
static _Thread_local char failure[1024];
static _Atomic char is_open[MOST_DEVICES];
static Kernel unnamed = {NULL, "the function"}, *const kernel = &unnamed;  // for the launcher's messages

void* TVMFFIEnvGetStream(int32_t device_type, int32_t device) { return current_stream; }
void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* text) { snprintf(failure, sizeof failure, "%s", text); }
const char* latest_cuda_failure(void) { return failure; }

static int status_of(const char* call, int driver_status) {
  if (!driver_status) return OK;
  report(kernel, call, driver_status);
  return driver_status == DRIVER_OUT_OF_MEMORY ? OUT_OF_MEMORY : CUDA_ERROR;
}
#define CHECKED(call, ...) status_of(#call, call(__VA_ARGS__))

static int with_memory(const Device* device, size_t bytes, int (*work)(void*, char*), void* context) {
  void *pushed = NULL, *memory = NULL;
  if (check_device(kernel, device->number)) return CUDA_ERROR;
  if (!is_open[device->number]) {
    if (open_device(kernel, device->number)) return CUDA_ERROR;
    is_open[device->number] = 1;
  }
  if (enter_device(kernel, device->number, &pushed)) return CUDA_ERROR;
  current_stream = device->stream;
  int status = bytes ? CHECKED(cuMemAllocAsync, &memory, bytes, device->stream) : OK;
  if (!status) {
    status = work(context, memory);
    int freed = bytes ? cuMemFreeAsync(memory, device->stream) : 0;
    if (!status) status = status_of("cuMemFreeAsync", freed);
  }
  if (pushed) cuCtxPopCurrent_v2(&pushed);
  return status;
}

static int copy(const Device* device, void* to, const void* from, size_t bytes) {
  return CHECKED(cuMemcpyDtoDAsync_v2, to, from, bytes, device->stream);
}

const DeviceKind CUDA = {kDLCUDA, CUDA_ERROR, with_memory, copy};
