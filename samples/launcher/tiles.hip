// LDS that another file's kernel uses, and a matrix kernel.
#include "scene.h"

__device__ float block_sum(float value) {
  __shared__ float tile[threads];
  tile[threadIdx.x] = value;
  for (int half = threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half)
      tile[threadIdx.x] += tile[threadIdx.x + half];
  }
  __syncthreads();
  return tile[0];
}

// Squares a matrix of 16 by 16 in one wave. It takes a GPU with MFMA, such as gfx90a or gfx942.
__global__ __launch_bounds__(threads) void multiply(float *matrix) {
  using Quarter = float __attribute__((ext_vector_type(4)));
  const int lane = threadIdx.x % 16, group = threadIdx.x / 16;
  Quarter sum = 0;
  for (int k = group; k < 16; k += 4)
    sum = __builtin_amdgcn_mfma_f32_16x16x4f32(matrix[lane * 16 + k], matrix[k * 16 + lane], sum, 0, 0, 0);
  for (int row = 0; row < 4; row++)
    matrix[(group * 4 + row) * 16 + lane] = sum[row];
}

void square(float *matrix) { multiply<<<1, threads>>>(matrix); }
