// Kernels that call into the library, printf, assert and a managed variable.
#include <cassert>
#include <cstdio>

#include "scene.h"

__managed__ int rounds = 3;

__global__ void measure(const Node *root, float *matrix) {
  assert(root);
  matrix[threadIdx.x] = rounds * total_area(root);
}

__global__ void summarise(const float *matrix) {
  const float sum = block_sum(matrix[threadIdx.x]);
  if (threadIdx.x == 0)
    printf("sum %f\n", sum);
}

int main() {
  const float two = 2;
  float *matrix;
  if (hipMalloc(&matrix, 256 * sizeof *matrix) != hipSuccess ||
      hipMemset(matrix, 0, 256 * sizeof *matrix) != hipSuccess ||
      hipMemcpyToSymbol(HIP_SYMBOL(scale), &two, sizeof two) != hipSuccess)
    return 1;
  measure<<<1, threads>>>(make_scene(), matrix);
  square(matrix);
  summarise<<<1, threads>>>(matrix);
  return hipDeviceSynchronize() != hipSuccess;
}
