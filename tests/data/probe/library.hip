// A shared library, with a fat binary of its own.
#include "probe.h"

__device__ int library_counter = 9;
__managed__ int library_managed = 10;

static __global__ void namesake(int *p) {
  __shared__ volatile int tile[16];
  tile[*p] = library_managed;
  *p = tile[library_counter];
}

void print_library() {
  print_kernel("namesake_in_library", namesake);
  print_variable("library_counter", &library_counter);
  printf("library_managed value=%d\n", library_managed);
}
