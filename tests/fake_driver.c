// A GPU made of host memory, behind NVIDIA's own declarations, so that the names and types are those of libcuda.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef cuEventElapsedTime  // drivers older than CUDA 12.8 have only this name
#define WIDE ((uintptr_t)1 << 40)  // a handle that a C int would cut short
#define READY if (current != (CUcontext)WIDE) return CUDA_ERROR_INVALID_CONTEXT

static CUcontext current;
static int initialised;
struct CUevent_st { int order, waited; };

CUresult cuInit(unsigned flags) { initialised = 1; return flags; }
CUresult cuGetErrorName(CUresult error, const char** name) { *name = "CUDA_ERROR_FAKE"; return 0; }
CUresult cuDeviceGetCount(int* count) { *count = getenv("FAKE_SECOND_GPU") ? 2 : 1; return !initialised; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { *device = ordinal; return !initialised; }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) { snprintf(name, length, "Fake GPU %d", device); return 0; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 9 : -1;
  return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { *context = (CUcontext)WIDE; return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { current = context; return 0; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) { READY; return posix_memalign((void**)address, 256, size); }
CUresult cuMemFree(CUdeviceptr address) { free((void*)address); return 0; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { READY; memcpy((void*)to, from, size); return 0; }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { READY; memcpy(to, (void*)from, size); return 0; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  memcpy((void*)to, (void*)from, size);
  return stream != NULL;
}

// Whatever lies between two events takes four milliseconds.
CUresult cuEventCreate(CUevent* event, unsigned flags) { READY; *event = calloc(1, sizeof **event); return flags; }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  static int recorded;
  *event = (struct CUevent_st){++recorded, 0};
  return stream != NULL;
}
CUresult cuEventSynchronize(CUevent event) { event->waited = 1; return 0; }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  *milliseconds = 4.0f * (end->order - start->order);
  return end->waited ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
