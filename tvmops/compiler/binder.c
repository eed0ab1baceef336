// Binds a kernel to the types and shapes of its arrays, so that a call passes only their addresses.
// Exporting each array through DLPack would take longer than most kernels do.
#include <stdlib.h>
#include <tvm/ffi/extra/c_env_api.h>

typedef struct {
  TVMFFIAny constant;  // for an array, its shape
  DLDataType dtype;    // for a constant, no lanes
} Slot;

typedef struct {
  TVMFFIObjectHandle kernel;
  DLDevice device;
  int count, arrays;
  Slot slots[];
} Binding;

static int fail(const char* kind, const char* message) {
  TVMFFIErrorSetRaisedFromCStr(kind, message);
  return -1;
}

static int is_object(TVMFFIAny value) { return value.type_index >= kTVMFFIStaticObjectBegin; }

// Takes a stream, and then for each array its address, or for an order a float.
static int call(void* self, const TVMFFIAny* given, int32_t count, TVMFFIAny* result) {
  Binding* binding = self;
  if (count != 1 + binding->arrays) return fail("TypeError", "a bound kernel takes a stream and a value for each array");
  int on_gpu = binding->device.device_type == kDLCUDA;
  TVMFFIAny arguments[binding->count];
  DLTensor tensors[binding->count];
  union { float single; double twice; void* bits; } order = {.bits = NULL};
  int64_t orders = !on_gpu;
  const TVMFFIAny* value = given + 1;
  for (int place = 0; place < binding->count; ++place) {
    Slot slot = binding->slots[place];
    arguments[place] = slot.constant;
    if (!slot.dtype.lanes) continue;
    TVMFFIAny own = *value++;
    if (slot.constant.type_index == kTVMFFINone) {  // a number that the kernel takes as it is
      arguments[place] = own;
      continue;
    }
    TVMFFIShapeCell* shape = (TVMFFIShapeCell*)((TVMFFIObject*)slot.constant.v_obj + 1);
    tensors[place] = (DLTensor){own.v_ptr, binding->device, shape->size, slot.dtype, (int64_t*)shape->data};
    if (own.type_index == kTVMFFIFloat) {  // as tvmops/abi/kernels.py describes
      if (slot.dtype.bits == 32) order.single = own.v_float64;
      else order.twice = own.v_float64;
      tensors[place] = (DLTensor){on_gpu ? order.bits : &order, binding->device, 1, slot.dtype, &orders};
    } else if (on_gpu && own.v_int64 & (slot.dtype.bits / 8 - 1)) {
      return fail("ValueError", "an array on a GPU does not start at a multiple of its elements' size");
    }
    arguments[place] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[place]};
  }
  TVMFFIStreamHandle before;
  if (on_gpu && TVMFFIEnvSetStream(kDLCUDA, binding->device.device_id, given->v_ptr, &before)) return -1;
  int status = TVMFFIFunctionCall(binding->kernel, arguments, binding->count, result);
  if (on_gpu) TVMFFIEnvSetStream(kDLCUDA, binding->device.device_id, before, NULL);
  return status;
}

static void release(void* self) {
  Binding* binding = self;
  for (int place = 0; place < binding->count; ++place)
    if (is_object(binding->slots[place].constant)) TVMFFIObjectDecRef(binding->slots[place].constant.v_obj);
  TVMFFIObjectDecRef(binding->kernel);
  free(binding);
}

// Takes a kernel, a device, and then for each of the kernel's arguments a pair: a type and a shape for an array, a type
// and None for a number, or None and a constant.
__attribute__((visibility("default")))
int __tvm_ffi_tvmops_bind(void* library, const TVMFFIAny* given, int32_t count, TVMFFIAny* result) {
  if (count < 2 || count % 2 || given[0].type_index != kTVMFFIFunction || given[1].type_index != kTVMFFIDevice)
    return fail("TypeError", "tvmops_bind takes a kernel, a device and a pair for each argument");
  Binding* binding = malloc(sizeof(Binding) + count / 2 * sizeof(Slot));
  if (!binding) return fail("MemoryError", "tvmops is out of memory");
  *binding = (Binding){given[0].v_obj, given[1].v_device};
  TVMFFIObjectIncRef(binding->kernel);
  for (const TVMFFIAny* pair = given + 2; pair < given + count; pair += 2) {
    int varies = pair[0].type_index == kTVMFFIDataType;
    binding->slots[binding->count++] = (Slot){pair[1], varies ? pair[0].v_dtype : (DLDataType){0}};
    binding->arrays += varies;
    if (is_object(pair[1])) TVMFFIObjectIncRef(pair[1].v_obj);
  }
  result->type_index = kTVMFFIFunction;
  return TVMFFIFunctionCreate(binding, call, release, (TVMFFIObjectHandle*)&result->v_obj);
}
