// What the generated C of source.py is written in.
#include <math.h>
#include <stddef.h>
#include <tvm/ffi/c_api.h>

#include "statuses.h"

#define PUBLIC __attribute__((visibility("default")))
#define NOT_INLINED __attribute__((noinline))
#define LONGEST ((int64_t)1 << 48)  // so that no size in bytes overflows

typedef struct {
  enum { INPUT, RESULT, TEMPORARY } role;
  char* data;
  int64_t length;
  int parts;  // 2 if it is complex
  int type;   // of a part: DLPack's code, and above it a byte with the bits
} Array;

// A kernel's arguments. An array is given by its place in the call's list.
#define ARRAY(place) {.type_index = kTVMFFIDLTensorPtr, .v_int64 = place}
#define REAL(number) {.type_index = kTVMFFIFloat, .v_float64 = number}
#define REAL_BITS(bits) {.type_index = kTVMFFIFloat, .v_uint64 = bits}
#define WHOLE(number) {.type_index = kTVMFFIInt, .v_uint64 = number}
#define NONE {.type_index = kTVMFFINone}

typedef struct {
  int kernel;
  const int64_t* table;
  int entries;
  const TVMFFIAny* arguments;
  int count;
} Launch;

typedef int PackedFunction(void* library, const TVMFFIAny* arguments, int32_t count, TVMFFIAny* result);
typedef struct Device Device;

// What differs between a CPU and a GPU. Each function returns a status.
typedef struct {
  int dlpack_type;
  int launch_failure;
  // Calls `work` with so many bytes of the device's memory, which last until the work that it queues is done.
  int (*with_memory)(const Device* device, size_t bytes, int (*work)(void* context, char* memory), void* context);
  int (*copy)(const Device* device, void* to, const void* from, size_t bytes);
} DeviceKind;
extern const DeviceKind CPU, CUDA;

struct Device {
  const DeviceKind* kind;
  PackedFunction* const* kernels;  // null if the CPU can run none
  int number;
  void* stream;
};

int run(const Device* device, Array* arrays, int array_count, const Launch* launches, int launch_count);
const char* latest_cuda_failure(void);

// As Orders.check, in ops/signature.py.
int is_bad_order(double v, double lowest, double highest, int are_whole);

// Kernels set the float mode themselves, but numbers are converted and compared before that.
uint64_t enter_default_float_mode(void);
int leave_float_mode(uint64_t saved, int status);
#define IN_DEFAULT_FLOAT_MODE(call) ({ uint64_t saved = enter_default_float_mode(); leave_float_mode(saved, call); })
