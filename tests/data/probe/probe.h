// A program that prints what the HIP runtime makes of its kernels and variables. It runs on the mock
// GPU, whose memory the host can read. The few declarations below spare it HIP's headers.
#pragma once
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define __constant__ __attribute__((constant))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __managed__ __attribute__((managed))
#define __shared__ __attribute__((shared))
#define NEVER_INLINED __attribute__((noinline))

struct dim3 {
  unsigned x, y, z;
};

struct hipFuncAttributes {
  int binaryVersion, cacheModeCA;
  size_t constSizeBytes, localSizeBytes;
  int maxDynamicSharedSizeBytes, maxThreadsPerBlock, numRegs, preferredShmemCarveout, ptxVersion;
  size_t sharedSizeBytes;
};

extern "C" {
int hipDeviceSynchronize();
int hipFuncGetAttributes(hipFuncAttributes *, const void *kernel);
int hipGetSymbolAddress(void **, const void *symbol);
int hipGetSymbolSize(size_t *, const void *symbol);
int hipLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments, size_t lds, void *stream);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int *, const void *kernel, int threads, size_t lds);
}

// The start of HSA's dispatch packet, which is what the GPU is asked for.
struct Launch {
  uint16_t header, dimensions, threads[4];
  uint32_t grid[3], scratch, lds;
};

static void print_kernel(const char *name, void (*kernel)(int *)) {
  const void *stub = (const void *)kernel;
  Launch &launch = *(Launch *)dlsym(RTLD_DEFAULT, "mock_last_launch") = {};
  hipFuncAttributes attributes = {};
  int blocks = 0, *argument = nullptr;
  void *arguments[] = {&argument};
  int error = hipFuncGetAttributes(&attributes, stub);
  if (!error)
    error = hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, stub, 64, 0);
  if (!error)
    error = hipLaunchKernel(stub, {1, 1, 1}, {64, 1, 1}, arguments, 0, nullptr);
  if (!error)
    error = hipDeviceSynchronize();
  printf("%s error=%d registers=%d scratch=%zu lds=%zu max_threads=%d blocks=%d "
         "launched_threads=%u launched_scratch=%u launched_lds=%u\n",
         name, error, attributes.numRegs, attributes.localSizeBytes, attributes.sharedSizeBytes,
         attributes.maxThreadsPerBlock, blocks, launch.threads[0], launch.scratch, launch.lds);
}

static void print_variable(const char *name, const void *symbol) {
  void *address = nullptr;
  size_t size = 0;
  int error = hipGetSymbolAddress(&address, symbol);
  if (!error)
    error = hipGetSymbolSize(&size, symbol);
  printf("%s error=%d size=%zu value=%d\n", name, error, size, address ? *(int *)address : 0);
}

// callees.hip
__device__ int heavy(int), framed(int), recursive(int);
extern __device__ int counter;
extern __constant__ int table[8];
extern __managed__ int managed;
void print_callees();

// lds.hip and lds_kernel.hip
__device__ int sharing(int);
__global__ void calls_sharing(int *);

// library.hip
void print_library();
