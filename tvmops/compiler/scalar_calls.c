// Runs a kernel on one element: for compiled callers, for SciPy's integrators, and as a Python object's call.
// tvmops/runtime/scalars.py and tvmops/api/scalars.py fill in the structs, and have their twins.
#include <math.h>
#include <string.h>
#include <sys/types.h>
#include <tvm/ffi/c_api.h>

#define EXPORT __attribute__((visibility("default")))
enum { MOST_SLOTS = 8 };

// Holds an input or a result, in the kernel's own type. The inputs come first.
typedef union { double twice[2]; float single[2]; } Slot;

typedef struct Entry {
  int (*run)(struct Entry*, Slot*);  // one of the two below, so that a caller needs only the entry's address
  TVMFFISafeCallType kernel;
  int32_t is_single_lane;  // such a kernel takes the slots in place of tvm-ffi's arguments
  int32_t count;
  DLDataType dtypes[MOST_SLOTS];
  int64_t lengths[MOST_SLOTS];  // 2 for a complex number
} Entry;

static __attribute__((noinline)) int run_as_arrays(Entry* entry, Slot* slots) {
  DLTensor tensors[MOST_SLOTS];
  TVMFFIAny arguments[MOST_SLOTS], result = {0};
  for (int at = 0; at < entry->count; ++at) {
    tensors[at] = (DLTensor){slots + at, {kDLCPU, 0}, 1, entry->dtypes[at], entry->lengths + at};
    arguments[at] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = tensors + at};
  }
  return entry->kernel(NULL, arguments, entry->count, &result);
}

static inline int run_kernel(Entry* entry, Slot* slots) {
  return entry->is_single_lane ? entry->kernel(NULL, (TVMFFIAny*)slots, 0, NULL) : run_as_arrays(entry, slots);
}

// Runs in the default float mode. It also takes back the exception flags that the kernel raises, perhaps in work that
// it discards, since NumPy would report them as warnings after a loop of Numba's.
EXPORT __attribute__((noinline)) int tvmops_run_scalar(Entry* entry, Slot* slots) {
#ifdef __aarch64__
  uint64_t mode, flags;
  __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(mode), "=r"(flags) : : "memory");
  if (mode) __asm__ volatile("msr fpcr, xzr" : : : "memory");
  int status = run_kernel(entry, slots);
  if (mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
  __asm__ volatile("msr fpsr, %0" : : "r"(flags) : "memory");
#else
  enum { DEFAULT = 0x1F80, FLAGS = 0x3F, UNREPORTED = 0x22 };  // inexact, and subnormal operand
  unsigned saved = __builtin_ia32_stmxcsr();
  if ((saved & ~FLAGS) != DEFAULT) __builtin_ia32_ldmxcsr(DEFAULT);
  int status = run_kernel(entry, slots);
  if ((__builtin_ia32_stmxcsr() ^ saved) & ~UNREPORTED) __builtin_ia32_ldmxcsr(saved);
#endif
  return status;
}

// For a single lane of one float64 input. Reading the float mode would take longer than j0 does. But where x is of a
// moderate size no such kernel overflows or meets a subnormal, so only the rounding counts, and two sums reveal that.
EXPORT int tvmops_run_short(Entry* entry, Slot* slots) {
  static volatile const double one = 1;
  uint64_t bits;
  memcpy(&bits, slots, sizeof bits);
  int is_moderate = (bits >> 52) - (1023 - 16) < 16 + 6;  // from 2^-16 to 2^6
  if (is_moderate && one + 0x1p-60 == one - 0x1p-60) return entry->kernel(NULL, (TVMFFIAny*)slots, 0, NULL);
  return tvmops_run_scalar(entry, slots);
}

// The integrands of scipy.LowLevelCallable. The variable is the kernel's last input.
typedef struct {
  Entry* entry;
  double first;  // the other input, if there is one and it is fixed
} Integrand;

static double integrand(Entry* entry, double first, double x) {
  Slot slots[3] = {{{first}}};
  slots[entry->count - 2].twice[0] = x;
  return entry->run(entry, slots) ? NAN : slots[entry->count - 1].twice[0];
}

EXPORT double tvmops_integrand(double x, Integrand* own) { return integrand(own->entry, own->first, x); }

EXPORT double tvmops_integrand_with_args(int count, double* x, Integrand* own) {
  return count == 2 ? integrand(own->entry, x[1], x[0]) : NAN;
}

// One module serves every Python, so Python's headers are not used. The symbols are weak for programs without it.
typedef void* Object;
#define PYTHON __attribute__((weak, visibility("default")))
PYTHON Object PyObject_Call(Object, Object, Object), PyTuple_New(ssize_t), PyTuple_GetItem(Object, ssize_t);
PYTHON Object PyObject_GetAttrString(Object, const char*);
PYTHON ssize_t PyTuple_Size(Object);
PYTHON int PyTuple_SetItem(Object, ssize_t, Object), PyContextVar_Get(Object, Object, Object*);
PYTHON long long PyLong_AsLongLongAndOverflow(Object, int*);
PYTHON void *PyLong_AsVoidPtr(Object), Py_DecRef(Object);

// The classes of numbers, in the order of `_KINDS`. All but Python's integers hold their value after the object's head.
enum {
  FLOAT, FLOAT64, INT, COMPLEX, COMPLEX128, FLOAT32, COMPLEX64, BOOL,
  INT64, INT32, INT16, INT8, UINT64, UINT32, UINT16, UINT8, KINDS
};

EXPORT struct {
  ssize_t head;  // its size. It ends with the class
  Object none, recording, classes[KINDS];
  Object (*allocators[KINDS])(Object, ssize_t);
} tvmops_python;

typedef struct {
  Entry* entry;  // NULL leaves these calls to Python
  int32_t results, kinds[MOST_SLOTS];
} Plan;

typedef struct Callable {
  Object self, in_python, planner;
  int32_t inputs, has_order, are_whole;
  double lowest, highest;
  struct Callable* next;
  Plan* plans[2][KINDS][KINDS];  // by whether float32 holds the order, and by each argument's kind
} Callable;

static Callable* callables[1024];  // a hash table, by the object's address
static Callable** bucket(Object self) { return callables + (uintptr_t)self * 0x9E3779B97F4A7C15u / (1ull << 54); }

EXPORT void tvmops_add_callable(Callable* callable) {
  callable->next = *bucket(callable->self);
  *bucket(callable->self) = callable;
}

// Returns its kind, or KINDS for anything that is left to Python.
static inline int read_number(Object number, double* parts) {
  void* value = (char*)number + tvmops_python.head;
  int kind = 0, overflows;
  while (kind < KINDS && ((Object*)value)[-1] != tvmops_python.classes[kind]) ++kind;
  parts[1] = 0;
  switch (kind) {
    case FLOAT: case FLOAT64: parts[0] = *(double*)value; break;
    case COMPLEX: case COMPLEX128: memcpy(parts, value, sizeof(Slot)); break;
    case COMPLEX64: parts[1] = ((float*)value)[1];  // falls through
    case FLOAT32: parts[0] = *(float*)value; break;
    case INT64: parts[0] = *(int64_t*)value; break;
    case INT32: parts[0] = *(int32_t*)value; break;
    case INT16: parts[0] = *(int16_t*)value; break;
    case INT8: parts[0] = *(int8_t*)value; break;
    case UINT64: parts[0] = *(uint64_t*)value; break;
    case UINT32: parts[0] = *(uint32_t*)value; break;
    case UINT16: parts[0] = *(uint16_t*)value; break;
    case UINT8: parts[0] = *(uint8_t*)value; break;
    case INT: case BOOL:
      parts[0] = PyLong_AsLongLongAndOverflow(number, &overflows);
      if (overflows || fabs(parts[0]) >= 0x1p53) return KINDS;
  }
  return kind;
}

static inline Object new_number(int kind, const Slot* slot, int bits) {
  Object number = tvmops_python.allocators[kind](tvmops_python.classes[kind], 0);
  if (!number) return NULL;
  Slot* value = (Slot*)((char*)number + tvmops_python.head);
  for (int part = 0; part <= (kind == COMPLEX128 || kind == COMPLEX64); ++part) {
    if (kind == FLOAT64 || kind == COMPLEX128) memcpy(value->twice + part, slot->twice + part, sizeof(double));
    else value->single[part] = bits == 32 ? slot->single[part] : (float)slot->twice[part];
  }
  return number;
}

static int is_recording(void) {
  Object recording;
  PyContextVar_Get(tvmops_python.recording, tvmops_python.none, &recording);
  Py_DecRef(recording);
  return recording != tvmops_python.none;
}

// A type's tp_call. Whatever is not a plain call on numbers goes to Python, which also raises every error.
EXPORT Object tvmops_call(Object self, Object args, Object keywords) {
  Callable* own = *bucket(self);
  while (own && own->self != self) own = own->next;
  if (!own) {  // another object of the class
    Object method = PyObject_GetAttrString(self, "__call__");
    Object result = method ? PyObject_Call(method, args, keywords) : NULL;
    Py_DecRef(method);
    return result;
  }
  if (keywords || PyTuple_Size(args) != own->inputs) goto in_python;
  Slot slots[MOST_SLOTS];
  int kinds[2] = {0}, is_float32 = 0;
  for (int at = own->inputs; at--;)
    if ((kinds[at] = read_number(PyTuple_GetItem(args, at), slots[at].twice)) == KINDS) goto in_python;
  if (own->has_order) {
    double v = slots[0].twice[0];
    if (!(v >= own->lowest && v <= own->highest) || (own->are_whole && (fabs(v) > 0x1p53 || v != (int64_t)v)))
      goto in_python;
    is_float32 = (float)v == v;
  }
  if (is_recording()) goto in_python;

  Plan** plan = &own->plans[is_float32][kinds[0]][kinds[1]];
  if (!*plan) {
    Object address = PyObject_Call(own->planner, args, NULL);
    if (!address) return NULL;
    *plan = PyLong_AsVoidPtr(address);
    Py_DecRef(address);
  }
  Entry* entry = (*plan)->entry;
  if (!entry) goto in_python;
  int bits = entry->dtypes[0].bits, results = (*plan)->results;
  for (int at = 0; bits == 32 && at < own->inputs; ++at)
    slots[at] = (Slot){.single = {slots[at].twice[0], slots[at].twice[1]}};
  if (entry->run(entry, slots)) goto in_python;
  if (results == 1) return new_number((*plan)->kinds[0], slots + own->inputs, bits);

  Object tuple = PyTuple_New(results);
  for (int at = 0; tuple && at < results; ++at) {
    Object number = new_number((*plan)->kinds[at], slots + own->inputs + at, bits);
    if (!number) return Py_DecRef(tuple), NULL;
    PyTuple_SetItem(tuple, at, number);
  }
  return tuple;
in_python:
  return PyObject_Call(own->in_python, args, keywords);
}
