// Launches kernels through the NVIDIA driver alone, which it opens at the first call. Any driver for CUDA 12 will do.
// It takes no lock, which a fork could inherit: threads that race to load a kernel each get one that works.
#include "launcher.h"

#include <stdio.h>
#include <tvm/ffi/extra/c_env_api.h>

// From cuda.h.
enum { NOT_INITIALIZED = 3, UNSUPPORTED_PTX_VERSION = 222, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
#ifndef MORE_DRIVER_CALLS  // plain_c/cuda.c includes this file, and needs more
#define MORE_DRIVER_CALLS(X)
#endif
#define DRIVER_CALLS(X)                                                                     \
  MORE_DRIVER_CALLS(X)                                                                      \
  X(cuInit, unsigned)                                                                       \
  X(cuGetErrorName, int, const char**)                                                      \
  X(cuGetErrorString, int, const char**)                                                    \
  X(cuDeviceGet, int*, int)                                                                 \
  X(cuDeviceGetAttribute, int*, int, int)                                                   \
  X(cuDevicePrimaryCtxRetain, void**, int)                                                  \
  X(cuCtxGetDevice, int*)                                                                   \
  X(cuCtxPushCurrent_v2, void*)                                                             \
  X(cuCtxPopCurrent_v2, void**)                                                             \
  X(cuLibraryLoadData, void**, const void*, void*, void*, unsigned, void*, void*, unsigned) \
  X(cuLibraryGetKernel, void**, void*, const char*)                                         \
  X(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**)
#include "driver.h"

static struct {
  _Atomic int handle;
  void* _Atomic primary_context;
} devices[MOST_DEVICES];

#define FAIL(format, ...)                                                                                \
  ({                                                                                                     \
    char message[1024];                                                                                  \
    snprintf(message, sizeof message, "CUDA could not launch %s: " format, kernel->name, ##__VA_ARGS__); \
    TVMFFIErrorSetRaisedFromCStr("TvmopsError", message);                                                \
    -1;                                                                                                  \
  })

static int report(Kernel* kernel, const char* call, int status) {
  const char *name = NULL, *meaning = NULL;
  cuGetErrorName(status, &name);
  cuGetErrorString(status, &meaning);
  const char* advice = status == NOT_INITIALIZED ? " A process that was forked after CUDA started cannot use it."
                       : status == UNSUPPORTED_PTX_VERSION ? " The NVIDIA driver is too old for this code."
                                                           : "";
  return FAIL("%s returned %s (%d: %s).%s", call, name ? name : "an error", status, meaning ? meaning : "unknown", advice);
}

#define TRY(call, ...)                                \
  do {                                                \
    int status = call(__VA_ARGS__);                   \
    if (status) return report(kernel, #call, status); \
  } while (0)

static int check_device(Kernel* kernel, long device) {
  return device < 0 || device >= MOST_DEVICES ? FAIL("GPUs are numbered from 0 to %d, not %ld.", MOST_DEVICES - 1, device) : 0;
}

static int open_device(Kernel* kernel, int device) {
  void* driver = dlopen(DRIVER, RTLD_LAZY);
  if (!driver) return FAIL("no NVIDIA driver was found (%s).", dlerror());
  const char* missing = find_driver_calls(driver);
  if (missing) return FAIL("the NVIDIA driver lacks %s: it must be release 525 or later.", missing);
  TRY(cuInit, 0);
  int handle;
  TRY(cuDeviceGet, &handle, device);
  devices[device].handle = handle;
  return 0;
}

// A new thread has no context, and the current one may be another device's. If this pushes one, the caller pops it.
static int enter_device(Kernel* kernel, int device, void** pushed) {
  int current;
  if (!cuCtxGetDevice(&current) && current == devices[device].handle) return 0;
  void* context = devices[device].primary_context;
  if (!context) TRY(cuDevicePrimaryCtxRetain, &context, devices[device].handle);
  devices[device].primary_context = context;
  TRY(cuCtxPushCurrent_v2, context);
  *pushed = context;
  return 0;
}

static int runs_on(const Image* image, int architecture) {
  return image->architecture <= architecture && (image->is_ptx || image->architecture / 10 == architecture / 10);
}

static int load(Kernel* kernel, int device) {
  if (open_device(kernel, device)) return -1;
  int handle = devices[device].handle, major, minor;
  void *library = __atomic_load_n(&kernel->library->loaded[device], __ATOMIC_ACQUIRE), *function;
  if (!library) {
    TRY(cuDeviceGetAttribute, &major, CAPABILITY_MAJOR, handle);
    TRY(cuDeviceGetAttribute, &minor, CAPABILITY_MINOR, handle);
    const Image* image = kernel->library->images;
    while (image->code && !runs_on(image, 10 * major + minor)) image++;
    if (!image->code)
      return FAIL("GPU %d is sm_%d%d, and the code is for %s. Build or export it for that architecture.", device, major,
                  minor, kernel->library->architectures);
    TRY(cuLibraryLoadData, &library, image->code, NULL, NULL, 0, NULL, NULL, 0);
    __atomic_store_n(&kernel->library->loaded[device], library, __ATOMIC_RELEASE);
  }
  TRY(cuLibraryGetKernel, &function, library, kernel->name);
  __atomic_store_n(&kernel->loaded[device], function, __ATOMIC_RELEASE);
  return 0;
}

int tvmops_launch(Kernel* kernel, long device, long blocks, long threads, void** arguments) {
  if (check_device(kernel, device)) return -1;
  if (blocks >> 31) return FAIL("it would take %ld blocks, and a launch has fewer than 2^31.", blocks);
  if (!blocks) return 0;
  if (!__atomic_load_n(&kernel->loaded[device], __ATOMIC_ACQUIRE) && load(kernel, device)) return -1;
  void* pushed = NULL;
  if (enter_device(kernel, device, &pushed)) return -1;
  void* stream = TVMFFIEnvGetStream(kDLCUDA, device);
  int status = cuLaunchKernel(kernel->loaded[device], blocks, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
  if (pushed) cuCtxPopCurrent_v2(&pushed);
  return status ? report(kernel, "cuLaunchKernel", status) : 0;
}
