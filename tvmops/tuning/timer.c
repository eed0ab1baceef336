// Times a GPU kernel in a CUDA graph, since the host takes longer to launch a small kernel than the GPU to run it.
// It is linked into each library of candidates, so that a fleet's servers, which have only TVM, can run it too.
// A process that meets an error here is not used again.
#define _GNU_SOURCE
#include <stdio.h>
#include <tvm/ffi/extra/c_env_api.h>

#define PACKED(name) \
  __attribute__((visibility("default"))) int __tvm_ffi_##name(void* self, const TVMFFIAny* args, int count, TVMFFIAny* result)

// From cuda.h.
enum { STREAM_DEFAULT = 0, EVENT_DEFAULT = 0, CAPTURE_MODE_THREAD_LOCAL = 1 };
#define DRIVER_CALLS(X)                                                          \
  X(cuInit, unsigned)                                                            \
  X(cuGetErrorName, int, const char**)                                           \
  X(cuDeviceGet, int*, int)                                                      \
  X(cuDevicePrimaryCtxRetain, void**, int)                                       \
  X(cuCtxSetCurrent, void*)                                                      \
  X(cuStreamCreate, void**, unsigned)                                            \
  X(cuStreamSynchronize, void*)                                                  \
  X(cuStreamBeginCapture_v2, void*, int)                                         \
  X(cuStreamEndCapture, void*, void**)                                           \
  X(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)              \
  X(cuGraphLaunch, void*, void*)                                                 \
  X(cuGraphExecDestroy, void*)                                                   \
  X(cuGraphDestroy, void*)                                                       \
  X(cuEventCreate, void**, unsigned)                                             \
  X(cuEventRecord, void*, void*)                                                 \
  X(cuEventSynchronize, void*)                                                   \
  X(cuEventElapsedTime, float*, void*, void*)                                    \
  X(cuMemcpyDtoDAsync_v2, unsigned long long, unsigned long long, size_t, void*)
#include "../compiler/cuda/driver.h"

static void *stream, *start, *end;

static int fail(const char* what, const char* cause) {
  char message[512];
  snprintf(message, sizeof message, "timing on the GPU failed at %s: %s", what, cause ? cause : "unknown error");
  TVMFFIErrorSetRaisedFromCStr("RuntimeError", message);
  return -1;
}

#define TRY(call, ...)                                                    \
  do {                                                                    \
    const char* name = NULL;                                              \
    int status = call(__VA_ARGS__);                                       \
    if (status) return cuGetErrorName(status, &name), fail(#call, name);  \
  } while (0)

static int prepare(void) {
  void *driver = dlopen(DRIVER, RTLD_LAZY), *context;
  if (!driver) return fail("dlopen", dlerror());
  const char* missing = find_driver_calls(driver);
  if (missing) return fail(missing, "the NVIDIA driver lacks it");
  int device;
  TRY(cuInit, 0);
  TRY(cuDeviceGet, &device, 0);
  TRY(cuDevicePrimaryCtxRetain, &context, device);
  TRY(cuCtxSetCurrent, context);
  TRY(cuEventCreate, &start, EVENT_DEFAULT);
  TRY(cuEventCreate, &end, EVENT_DEFAULT);
  // The legacy stream cannot be captured. This one waits for it, and so for the arrays to arrive.
  TRY(cuStreamCreate, &stream, STREAM_DEFAULT);
  return 0;
}

// The packed function of this library that a string names. Names are too long for tvm-ffi's inline strings.
static TVMFFISafeCallType function_named(const TVMFFIAny* name) {
  const TVMFFIByteArray* boxed = (const void*)((const char*)name->v_obj + sizeof(TVMFFIObject));
  char symbol[256];
  snprintf(symbol, sizeof symbol, "__tvm_ffi_%s", name->type_index == kTVMFFIRawStr ? name->v_c_str : boxed->data);
  Dl_info own;
  return dladdr(&stream, &own) ? dlsym(dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD), symbol) : NULL;
}

// (destination, source, bytes), for comparison with a kernel.
PACKED(copy_on_device) {
  TRY(cuMemcpyDtoDAsync_v2, args[0].v_int64, args[1].v_int64, args[2].v_int64, stream);
  return 0;
}

// (a function's name, how many calls, *its arguments), and returns the GPU's seconds for one call.
PACKED(time_in_graph) {
  if (!stream && prepare()) return -1;
  TVMFFISafeCallType function = function_named(&args[0]);
  if (!function) return fail("dlsym", dlerror());
  long calls = args[1].v_int64;
  void *earlier_stream, *graph, *executable;
  if (TVMFFIEnvSetStream(kDLCUDA, 0, stream, &earlier_stream)) return -1;

  if (function(NULL, args + 2, count - 2, result)) return -1;  // loads its code, which a capture should not hold
  TRY(cuStreamSynchronize, stream);
  TRY(cuStreamBeginCapture_v2, stream, CAPTURE_MODE_THREAD_LOCAL);
  for (long call = 0; call < calls; call++)
    if (function(NULL, args + 2, count - 2, result)) return -1;
  TRY(cuStreamEndCapture, stream, &graph);
  TRY(cuGraphInstantiateWithFlags, &executable, graph, 0);

  // The first run uploads the graph, fills the caches, and keeps the GPU busy while the host queues the second.
  TRY(cuGraphLaunch, executable, stream);
  TRY(cuEventRecord, start, stream);
  TRY(cuGraphLaunch, executable, stream);
  TRY(cuEventRecord, end, stream);
  TRY(cuEventSynchronize, end);
  float milliseconds;
  TRY(cuEventElapsedTime, &milliseconds, start, end);
  TRY(cuGraphExecDestroy, executable);
  TRY(cuGraphDestroy, graph);
  *result = (TVMFFIAny){.type_index = kTVMFFIFloat, .v_float64 = milliseconds / 1e3 / calls};
  return TVMFFIEnvSetStream(kDLCUDA, 0, earlier_stream, NULL);
}
