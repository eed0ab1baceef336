// GPUs made of host memory, behind NVIDIA's own declarations, and as strict as NVIDIA documents its driver to be.
// A launch is checked against the compiled image, and then runs the image's source on the CPU. Variables, read at each call:
//   FAKE_GPUS     their compute capabilities; by default "8.9", and none if it is empty
//   FAKE_PTX      the newest PTX that the driver knows; by default 80, which is CUDA 12.0's
//   FAKE_FAILURE  a function and the status that it is to return, such as "cuLaunchKernel 700"
//   FAKE_LOG      a file that gets a line for each call
#include <cuda.h>

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "images.h"
#include "threads.h"

#undef cuEventElapsedTime  // drivers older than CUDA 12.8 have only this name

struct CUctx_st { int device; };
struct CUgraph_st { std::vector<std::function<void()>> work; bool is_spoilt; };
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st { int device; bool blocks; CUgraph capture; };
struct CUevent_st { int time; bool waited; };
struct CUlib_st { Image image; void* on_cpu; };
struct CUkern_st { CUlibrary library; std::string name; const Entry* entry; };

static std::mutex lock;
static pid_t initialised;
static CUctx_st primary[8];
static thread_local std::vector<CUcontext> contexts;
static std::set<CUstream> streams;
static std::set<void*> kernels;
// The events' clock, in milliseconds. A kernel or a copy takes one, and the host takes three to launch a kernel.
static int now = 1;

static std::vector<int> gpus() {
  std::vector<int> found;
  std::istringstream listed(getenv("FAKE_GPUS") ?: "8.9");
  for (double capability; listed >> capability; listed.ignore()) found.push_back(int(capability * 10 + 0.5));
  return found;
}

static void record(const std::string& line) {
  if (const char* log = getenv("FAKE_LOG")) std::ofstream(log, std::ios::app) << line + "\n";
}

static CUresult enter(const std::string& name) {
  record(name);
  if (const char* failure = getenv("FAKE_FAILURE"); failure && std::string(failure).rfind(name + " ", 0) == 0)
    return CUresult(atoi(failure + name.size()));
  bool starts = name == "cuInit" && !initialised;
  return starts || initialised == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;  // also in a forked child
}

// Whether a capture forbids this, which also spoils the capture.
static bool interrupts(std::function<bool(CUstream)> matters) {
  bool found = false;
  for (CUstream stream : streams)
    if (stream->capture && matters(stream)) found = stream->capture->is_spoilt = true;
  return found;
}

#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define ENTER if (CUresult status = enter(__func__)) return status; std::lock_guard guard(lock)
#define IN_CONTEXT ENTER; REQUIRE(!contexts.empty(), INVALID_CONTEXT)
#define UNCAPTURED REQUIRE(!interrupts([](CUstream) { return true; }), STREAM_CAPTURE_UNSUPPORTED)
#define KNOWN(device) REQUIRE(0 <= device && device < int(gpus().size()), INVALID_DEVICE)

static bool is_default(CUstream stream) { return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD; }

static CUresult enqueue(CUstream stream, std::function<void()> work) {
  if (is_default(stream)) {
    REQUIRE(stream == CU_STREAM_PER_THREAD || !interrupts([](CUstream other) { return other->blocks; }), STREAM_CAPTURE_IMPLICIT);
  } else {
    REQUIRE(streams.count(stream) && stream->device == contexts.back()->device, INVALID_HANDLE);
    if (stream->capture) {
      REQUIRE(!stream->capture->is_spoilt, STREAM_CAPTURE_INVALIDATED);
      stream->capture->work.push_back(work);
      return CUDA_SUCCESS;
    }
  }
  work();
  return CUDA_SUCCESS;
}

#define ERRORS(X)                                                                                                   \
  X(INVALID_VALUE) X(OUT_OF_MEMORY) X(NOT_INITIALIZED) X(NO_DEVICE) X(INVALID_DEVICE) X(INVALID_IMAGE)              \
  X(INVALID_CONTEXT) X(NO_BINARY_FOR_GPU) X(UNSUPPORTED_PTX_VERSION) X(INVALID_HANDLE) X(ILLEGAL_STATE) X(NOT_FOUND) \
  X(NOT_READY) X(ILLEGAL_ADDRESS) X(STREAM_CAPTURE_UNSUPPORTED) X(STREAM_CAPTURE_INVALIDATED) X(STREAM_CAPTURE_IMPLICIT)
CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(known) error == CUDA_ERROR_##known ? "CUDA_ERROR_" #known:
  return (*name = ERRORS(NAME) nullptr) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuInit(unsigned flags) {
  ENTER; REQUIRE(!flags, INVALID_VALUE); REQUIRE(!gpus().empty(), NO_DEVICE);
  initialised = getpid();
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { ENTER; *count = gpus().size(); return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { ENTER; KNOWN(ordinal); *device = ordinal; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  ENTER; KNOWN(device);
  snprintf(name, length, "Fake GPU %d", device);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  ENTER; KNOWN(device);
  bool major = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  REQUIRE(major || which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, INVALID_VALUE);
  *value = major ? gpus()[device] / 10 : gpus()[device] % 10;
  return CUDA_SUCCESS;
}

// Each thread has a stack of contexts, which starts empty.
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER; KNOWN(device);
  (*context = &primary[device])->device = device;
  return CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER; REQUIRE(primary <= context && context < std::end(primary), INVALID_CONTEXT);
  contexts.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  IN_CONTEXT;
  if (context) *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  if (!contexts.empty()) contexts.pop_back();
  return context ? cuCtxPushCurrent(context) : enter(__func__);
}
CUresult cuCtxGetCurrent(CUcontext* context) { ENTER; *context = contexts.empty() ? nullptr : contexts.back(); return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) { IN_CONTEXT; *device = contexts.back()->device; return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { IN_CONTEXT; UNCAPTURED; return CUDA_SUCCESS; }

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  IN_CONTEXT; UNCAPTURED; REQUIRE(size, INVALID_VALUE); REQUIRE(!posix_memalign((void**)address, 256, size), OUT_OF_MEMORY);
  return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) { ENTER; UNCAPTURED; free((void*)address); return CUDA_SUCCESS; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) { IN_CONTEXT; UNCAPTURED; memcpy((void*)to, from, size); return CUDA_SUCCESS; }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) { IN_CONTEXT; UNCAPTURED; memcpy(to, (void*)from, size); return CUDA_SUCCESS; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  IN_CONTEXT;
  return enqueue(stream, [=] { memcpy((void*)to, (void*)from, size); ++now; });
}

// Memory in stream order is filled with NaNs at both ends of its life, and has a guard after it. A graph owns what is
// allocated in its capture, and nothing else may be freed there.
struct Allocation { size_t size; CUgraph owner; };
static std::map<CUdeviceptr, Allocation> allocations;
static CUgraph capture_of(CUstream stream) { return streams.count(stream) ? stream->capture : nullptr; }
static const std::string GUARD(64, 'g');

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream stream) {
  IN_CONTEXT; REQUIRE(size, INVALID_VALUE);
  char* memory;
  REQUIRE(!posix_memalign((void**)&memory, 256, size + GUARD.size()), OUT_OF_MEMORY);
  GUARD.copy(memory + size, GUARD.size());
  if (CUresult status = enqueue(stream, [=] { memset(memory, 0xff, size); })) return free(memory), status;
  allocations[*address = CUdeviceptr(memory)] = {size, capture_of(stream)};
  return CUDA_SUCCESS;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  IN_CONTEXT; REQUIRE(allocations.count(address), INVALID_VALUE);
  Allocation own = allocations[address];
  REQUIRE(!capture_of(stream) || own.owner, INVALID_VALUE);
  CUresult status = enqueue(stream, [=] {
    if (GUARD.compare(0, GUARD.size(), (char*)address + own.size, GUARD.size())) abort();
    memset((void*)address, 0xff, own.size);
    if (!own.owner) free((void*)address);
  });
  if (!status) allocations.erase(address);
  return status;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  IN_CONTEXT;
  streams.insert(*stream = new CUstream_st{contexts.back()->device, flags != CU_STREAM_NON_BLOCKING});
  return CUDA_SUCCESS;
}
CUresult cuStreamDestroy(CUstream stream) { ENTER; REQUIRE(streams.erase(stream), INVALID_HANDLE); return CUDA_SUCCESS; }
CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT;
  REQUIRE(!interrupts([=](CUstream other) { return other == stream; }), STREAM_CAPTURE_UNSUPPORTED);
  return enqueue(stream, [] {});
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status_of_stream) {
  IN_CONTEXT; REQUIRE(is_default(stream) || streams.count(stream), INVALID_HANDLE);
  *status_of_stream = !is_default(stream) && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  IN_CONTEXT; REQUIRE(streams.count(stream), STREAM_CAPTURE_UNSUPPORTED); REQUIRE(!stream->capture, ILLEGAL_STATE);
  stream->capture = new CUgraph_st{};
  return CUDA_SUCCESS;
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  IN_CONTEXT; REQUIRE(streams.count(stream) && stream->capture, ILLEGAL_STATE);
  *graph = stream->capture->is_spoilt ? nullptr : stream->capture;
  stream->capture = nullptr;
  return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  IN_CONTEXT; REQUIRE(graph, INVALID_VALUE);
  *ready = new CUgraphExec_st{*graph};
  return CUDA_SUCCESS;
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  IN_CONTEXT;
  return enqueue(stream, [=] { for (auto& work : graph->work) work(); });
}
CUresult cuGraphDestroy(CUgraph graph) { ENTER; delete graph; return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { ENTER; delete graph; return CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned flags) { IN_CONTEXT; REQUIRE(!flags, INVALID_VALUE); *event = new CUevent_st{}; return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  return enqueue(stream, [=] { *event = {now, false}; });
}
CUresult cuEventSynchronize(CUevent event) { ENTER; UNCAPTURED; event->waited = true; return CUDA_SUCCESS; }
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ENTER; REQUIRE(start->time && end->time, INVALID_HANDLE); REQUIRE(end->waited, NOT_READY);
  *milliseconds = end->time - start->time;
  return CUDA_SUCCESS;
}

// A library belongs to no context, and is matched with a GPU only at a launch.
CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned, CUlibraryOption*, void**, unsigned) {
  ENTER;
  const char* text = static_cast<const char*>(code);
  bool is_cubin = !memcmp(text, ELFMAG, SELFMAG);
  REQUIRE(is_cubin || strstr(text, ".target sm_"), INVALID_IMAGE);
  Image image = is_cubin ? read_cubin(text) : read_ptx(text);
  REQUIRE(image.ptx_version <= atoi(getenv("FAKE_PTX") ?: "80"), UNSUPPORTED_PTX_VERSION);
  fs::path source = source_of(image, code);
  REQUIRE(!source.empty(), INVALID_IMAGE);
  *library = new CUlib_st{image, compiled_for_cpu(source)};
  return (*library)->on_cpu ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  ENTER; REQUIRE(library->image.kernels.count(name), NOT_FOUND);
  kernels.insert(*kernel = new CUkern_st{library, name, (const Entry*)dlsym(library->on_cpu, (name + std::string("_entry")).c_str())});
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
                        unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  IN_CONTEXT; REQUIRE(kernels.count(function), INVALID_HANDLE);
  auto [library, name, entry] = *CUkernel(function);
  const Image& image = library->image;
  const Signature& compiled = image.kernels.at(name);
  int device = contexts.back()->device, gpu = gpus().at(device);
  REQUIRE(image.architecture <= gpu && (image.is_ptx || image.architecture / 10 == gpu / 10), NO_BINARY_FOR_GPU);
  REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && !shared_bytes && !extra, INVALID_VALUE);
  REQUIRE(0 < blocks && blocks < 1u << 31 && 0 < threads && threads <= compiled.most_threads, INVALID_VALUE);
  REQUIRE(compiled.sizes == std::vector<unsigned>(entry->sizes, entry->sizes + entry->count), INVALID_VALUE);

  // The parameters are copied now. Our launcher ends their list with a null, which shows whether it has them all.
  std::vector<uint64_t> values(entry->count);
  for (unsigned place = 0; place < entry->count; ++place) {
    REQUIRE(arguments[place] && compiled.sizes[place] <= sizeof values[0], INVALID_VALUE);
    memcpy(&values[place], arguments[place], compiled.sizes[place]);
  }
  REQUIRE(!arguments[entry->count], INVALID_VALUE);
  record("launch " + name + (image.is_ptx ? " compute_" : " sm_") + std::to_string(image.architecture) + " " +
         std::to_string(device) + " " + std::to_string(uintptr_t(stream)));
  if (!streams.count(stream) || !stream->capture) now += 3;
  return enqueue(stream, [=, kernel = entry]() mutable {
    std::vector<void*> addresses;
    for (auto& value : values) addresses.push_back(&value);
    threads::run(kernel, blocks, threads, addresses.data());
    ++now;
  });
}

// TVM's own CUDA runtime loads only if it finds these. tvmops must never make it call them.
#define UNUSED(name) extern "C" int unused_##name() asm(#name); int unused_##name() { record(#name); return CUDA_ERROR_NOT_SUPPORTED; }
UNUSED(cuFuncSetAttribute) UNUSED(cuLaunchKernelEx) UNUSED(cuModuleGetFunction) UNUSED(cuModuleLoadData)
UNUSED(cuModuleUnload) UNUSED(cuTensorMapEncodeTiled)
