// Declares a pointer for each function in DRIVER_CALLS(X), which the includer defines as X(name, parameter types...).
#include <dlfcn.h>

#define DRIVER "libcuda.so.1"

#define DECLARE(name, ...) static int (*_Atomic name)(__VA_ARGS__);
DRIVER_CALLS(DECLARE)

// Sets them all from the opened driver. Returns NULL, or the name of one that the driver lacks.
static const char* find_driver_calls(void* driver) {
#define FIND(name, ...) \
  if (!(name = dlsym(driver, #name))) return #name;
  DRIVER_CALLS(FIND)
  return NULL;
}
