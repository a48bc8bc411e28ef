// An engine links the CUDA driver. This opens it with dlopen only so that it also builds and starts without one.
#include "machine.h"

#include <attnjit/c_emulator.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
  int (*init)(unsigned flags);
  int (*retain_context)(void** context, int gpu);
  int (*set_context)(void* context);
  int (*release_context)(int gpu);
  int (*allocate)(void** data, size_t bytes);
  int (*upload)(void* to, const void* from, size_t bytes);
  int (*download)(void* to, const void* from, size_t bytes);
} cuda;

static attnjit_emulator* emulator;

void check(attnjit_status status) {
  if (status == ATTNJIT_OK) return;
  fprintf(stderr, "%s\n", attnjit_last_error());
  exit(1);
}

static void check_cuda(int error) {
  if (error == 0) return;
  fprintf(stderr, "CUDA error %d\n", error);
  exit(1);
}

static int open_driver(void) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) return 0;
  *(void**)&cuda.init = dlsym(driver, "cuInit");
  *(void**)&cuda.retain_context = dlsym(driver, "cuDevicePrimaryCtxRetain");
  *(void**)&cuda.set_context = dlsym(driver, "cuCtxSetCurrent");
  *(void**)&cuda.release_context = dlsym(driver, "cuDevicePrimaryCtxRelease_v2");
  *(void**)&cuda.allocate = dlsym(driver, "cuMemAlloc_v2");
  *(void**)&cuda.upload = dlsym(driver, "cuMemcpyHtoD_v2");
  *(void**)&cuda.download = dlsym(driver, "cuMemcpyDtoH_v2");
  return cuda.init(0) == 0;
}

const attnjit_device* open_machine(void) {
  if (open_driver()) {
    void* context;
    check_cuda(cuda.retain_context(&context, 0));
    check_cuda(cuda.set_context(context));
    return NULL;
  }
  const attnjit_emulator_options options = {.struct_size = sizeof options};
  const attnjit_device* device;
  check(attnjit_emulator_create(&options, &emulator));
  check(attnjit_emulator_device(emulator, &device));
  return device;
}

void close_machine(void) {
  if (emulator != NULL) {
    attnjit_emulator_destroy(emulator);
  } else {
    check_cuda(cuda.release_context(0));
  }
}

void* allocate(size_t bytes) {
  void* data;
  if (emulator != NULL) {
    check(attnjit_emulator_allocate(emulator, bytes, &data));
  } else {
    check_cuda(cuda.allocate(&data, bytes));
  }
  return data;
}

void upload(void* to, const void* from, size_t bytes) {
  if (emulator != NULL) {
    memcpy(to, from, bytes);
  } else {
    check_cuda(cuda.upload(to, from, bytes));
  }
}

void download(void* to, const void* from, size_t bytes) {
  if (emulator != NULL) {
    memcpy(to, from, bytes);
  } else {
    check_cuda(cuda.download(to, from, bytes));
  }
}
