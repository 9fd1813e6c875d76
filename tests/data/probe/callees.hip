// Functions and variables that the kernels of main.hip use.
#include "probe.h"

__device__ int counter = 5;
__constant__ int table[8] = {6};
__managed__ int managed = 7;
__device__ int only_the_host_reads = 8;

__device__ NEVER_INLINED int heavy(int x) {
  asm volatile("v_mov_b32 v119, 0" ::: "v119");
  return x + counter + table[x] + managed;
}

__device__ NEVER_INLINED int framed(int x) {
  volatile int frame[400];
  frame[x] = x;
  return frame[x + 1];
}

__device__ NEVER_INLINED int recursive(int x) { return x ? recursive(x - 1) ^ recursive(x / 2) * 3 : 1; }

static __global__ void namesake(int *p) { *p = framed(*p); }

void print_callees() {
  print_kernel("namesake_in_callees", namesake);
  print_variable("only_the_host_reads", &only_the_host_reads);
}
