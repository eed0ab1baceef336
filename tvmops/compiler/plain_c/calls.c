// Runs a plan: checks the caller's arrays, finds memory for the others, and calls each kernel as tvm-ffi would.
#include "calls.h"

enum { ALIGNMENT = 256 };  // of temporary arrays

// The start of a tvm-ffi array, which is all that a kernel reads of it.
typedef struct {
  TVMFFIObject header;
  const TVMFFIAny* data;
  int64_t size;
} Table;
_Static_assert(offsetof(Table, data) == TABLE_DATA && offsetof(Table, size) == TABLE_SIZE, "see abi/ffi_layout.py");

typedef struct {
  const Device* device;
  Array* arrays;
  int array_count;
  const Launch* launches;
  int launch_count;
} Work;

// A kernel calls this when it refuses its arguments, and then returns a failure.
void TVMFFIErrorSetRaisedFromCStrParts(const char* kind, const char** parts, int32_t count) {}

static size_t part_size(const Array* array) { return (array->type >> 8) / 8; }
static size_t size_of(const Array* array) { return array->length * array->parts * part_size(array); }
static size_t padded(size_t bytes) { return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static int overlaps_a_result(const Work* work, const Array* array) {
  uintptr_t start = (uintptr_t)array->data, end = start + size_of(array);
  for (const Array* other = work->arrays; other < work->arrays + work->array_count; ++other) {
    uintptr_t other_start = (uintptr_t)other->data, other_end = other_start + size_of(other);
    if (other->role == RESULT && other != array && other->length && start < other_end && other_start < end) return 1;
  }
  return 0;
}

static int launch_kernel(const Work* work, const Launch* launch) {
  TVMFFIAny entries[launch->entries], arguments[1 + launch->count], result = NONE;
  DLTensor tensors[launch->count];
  for (int i = 0; i < launch->entries; ++i) entries[i] = (TVMFFIAny)WHOLE(launch->table[i]);
  Table table = {.data = entries, .size = launch->entries};
  arguments[0] = (TVMFFIAny){.type_index = kTVMFFIArray, .v_ptr = &table};
  const Device* device = work->device;
  for (int i = 0; i < launch->count; ++i) {
    arguments[1 + i] = launch->arguments[i];
    if (launch->arguments[i].type_index != kTVMFFIDLTensorPtr) continue;
    const Array* array = &work->arrays[launch->arguments[i].v_int64];
    DLDataType dtype = {array->type & 0xFF, array->type >> 8, 1};
    tensors[i] = (DLTensor){array->data, {device->kind->dlpack_type, device->number}, 0, dtype};
    arguments[1 + i].v_ptr = &tensors[i];
  }
  return device->kernels[launch->kernel](NULL, arguments, 1 + launch->count, &result) ? device->kind->launch_failure : OK;
}

static int launch_all(void* context, char* memory) {
  const Work* work = context;
  int status = OK;
  for (Array* array = work->arrays; !status && array < work->arrays + work->array_count; ++array) {
    if (array->role != TEMPORARY || !array->length) continue;
    if (array->data) status = work->device->kind->copy(work->device, memory, array->data, size_of(array));
    array->data = memory;
    memory += padded(size_of(array));
  }
  for (int i = 0; !status && i < work->launch_count; ++i) status = launch_kernel(work, &work->launches[i]);
  return status;
}

int run(const Device* device, Array* arrays, int array_count, const Launch* launches, int launch_count) {
  if (!device->kernels) return UNSUPPORTED_CPU;
  Work work = {device, arrays, array_count, launches, launch_count};
  for (Array* array = arrays; array < arrays + array_count; ++array) {
    if (array->role == TEMPORARY || !array->length) continue;
    if (!array->data) return NULL_POINTER;
    if ((uintptr_t)array->data & (part_size(array) - 1)) return MISALIGNED;
  }
  size_t bytes = 0;
  for (Array* array = arrays; array < arrays + array_count; ++array) {
    if (array->role != TEMPORARY && array->length && overlaps_a_result(&work, array)) {
      if (array->role == RESULT) return OVERLAP;
      array->role = TEMPORARY;  // a kernel may write a result before it has read all of its inputs
    }
    if (array->role == TEMPORARY) bytes += padded(size_of(array));
  }
  return device->kind->with_memory(device, bytes, launch_all, &work);
}

int is_bad_order(double v, double lowest, double highest, int are_whole) {
  return v < lowest || v > highest || (are_whole && fabs(v) < 0x1p52 && v != (int64_t)v);
}

// As in_default_float_mode, in lower.py.
#ifdef __aarch64__
enum { DEFAULT_MODE = 0, STATUS_FLAGS = 0 };
static uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
enum { DEFAULT_MODE = 0x1F80, STATUS_FLAGS = 0x3F };
static uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#endif

uint64_t enter_default_float_mode(void) {
  uint64_t saved = float_mode();
  if ((saved & ~STATUS_FLAGS) != DEFAULT_MODE) set_float_mode(DEFAULT_MODE);
  return saved;
}

int leave_float_mode(uint64_t saved, int status) {
  if ((saved & ~STATUS_FLAGS) != DEFAULT_MODE) set_float_mode(saved);
  return status;
}
