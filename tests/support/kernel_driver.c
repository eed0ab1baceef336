// Calls the kernels of one library where Python cannot: under an emulator, or beside a page that must not be touched.
// Usage: kernel_driver LIBRARY. It reads calls from standard input, each followed by its inputs, and writes the results.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tvm/ffi/c_api.h>

enum { MOST_ARRAYS = 8, ROOM = 1 << 24, FENCE = 1 << 16, GUARD = 1024, FILLER = 0xA5 };

// As kernel_calls.py packs it.
struct Array {
  int64_t type_code, bits, rank, shape[3];
  int64_t offset;  // past a 64-byte boundary; -1 ends the array where the mapped memory ends
};

struct Call {
  char symbol[128];
  int64_t device, inputs, count;  // the arrays are the inputs, and then the results
  int64_t overwritten;            // the input that is also the first result, or -1
  int64_t has_k, k;
  int64_t rounding, flush;  // the thread's floating-point mode during the call
  struct Array arrays[MOST_ARRAYS];
};

static struct Call call;

static void require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", call.symbol, problem);
  exit(1);
}

void TVMFFIErrorSetRaisedFromCStrParts(const char* kind, const char** parts, int32_t count) {
  for (int part = 0; part < count; ++part) fputs(parts[part], stderr);
}

void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* message) { fputs(message, stderr); }

void* TVMFFIEnvGetStream(int32_t device_type, int32_t device) { return NULL; }

#ifdef __aarch64__
static uint64_t get_mode(void) { return __builtin_aarch64_get_fpcr(); }
static void set_mode(uint64_t mode) { __builtin_aarch64_set_fpcr(mode); }
static uint64_t wanted_mode(void) { return call.rounding << 22 | call.flush * (1 << 24 | 1 << 19); }
#else
static uint64_t get_mode(void) { return __builtin_ia32_stmxcsr() & ~0x3F; }  // less the status flags
static void set_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
static uint64_t wanted_mode(void) { return 0x1F80 | call.rounding << 13 | call.flush * (1 << 15 | 1 << 6); }
#endif

// Room for an array, and after it memory that faults. Returns where the room ends.
static char* fenced_room(void) {
  char* room = mmap(NULL, ROOM + FENCE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(room != MAP_FAILED && !mprotect(room + ROOM, FENCE, PROT_NONE), "no memory");
  return room + ROOM;
}

static int is_filler(const char* from, const char* to) {
  while (from < to && *from == (char)FILLER) ++from;
  return from == to;
}

static void perform(TVMFFISafeCallType kernel, char** ends) {
  static char originals[MOST_ARRAYS - 1][ROOM];
  int64_t arrays = call.count, sizes[MOST_ARRAYS];
  char* starts[MOST_ARRAYS];
  DLTensor tensors[MOST_ARRAYS];
  TVMFFIAny arguments[MOST_ARRAYS + 1], result = {0};
  for (int i = 0; i < arrays; ++i) {
    struct Array* array = &call.arrays[i];
    int64_t size = array->bits / 8;
    for (int axis = 0; axis < array->rank; ++axis) size *= array->shape[axis];
    require(size + 3 * GUARD < ROOM, "an array is too large for the driver");
    sizes[i] = size;
    starts[i] = array->offset < 0 ? ends[i] - size : ends[i] - (size + GUARD + 127) / 64 * 64 + array->offset;
    memset(starts[i] - GUARD, FILLER, ends[i] - starts[i] + GUARD);
    if (i < call.inputs) {
      require(fread(originals[i], size, 1, stdin) == 1, "an input is cut short");
      memcpy(starts[i], originals[i], size);
    }
    char* data = i == call.inputs && call.overwritten >= 0 ? starts[call.overwritten] : starts[i];
    tensors[i] = (DLTensor){data, {call.device, 0}, array->rank, {array->type_code, array->bits, 1}, array->shape};
    arguments[i] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[i]};
  }
  arguments[arrays] = (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = call.k};

  uint64_t usual = get_mode();
  set_mode(wanted_mode());
  uint64_t before = get_mode();
  int status = kernel(NULL, arguments, arrays + call.has_k, &result);
  uint64_t after = get_mode();
  set_mode(usual);

  require(status == 0, "the kernel refused the call");
  require(after == before, "the floating-point mode was not restored");
  for (int i = 0; i < arrays; ++i) {
    require(is_filler(starts[i] - GUARD, starts[i]), "it wrote before an array");
    require(is_filler(starts[i] + sizes[i], ends[i]), "it wrote after an array");
    if (i < call.inputs && i != call.overwritten)
      require(!memcmp(starts[i], originals[i], sizes[i]), "it changed an input");
  }
  for (int i = call.inputs; i < arrays; ++i) fwrite(tensors[i].data, sizes[i], 1, stdout);
  fflush(stdout);  // what has arrived when a kernel crashes tells which call it was
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_LAZY);
  require(library != NULL, dlerror());
  char* ends[MOST_ARRAYS];
  for (int i = 0; i < MOST_ARRAYS; ++i) ends[i] = fenced_room();
  while (fread(&call, sizeof call, 1, stdin) == 1) {
    TVMFFISafeCallType kernel = (TVMFFISafeCallType)dlsym(library, call.symbol);
    require(kernel != NULL, "no such kernel");
    perform(kernel, ends);
  }
  return 0;
}
