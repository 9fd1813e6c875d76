// The kernels and their launches. All that they call is in other files.
#include "tracer.h"

__global__ void set_up(Scene *scene) { furnish(*scene); }

// One row of the picture to a block, relative to the row's mean.
__global__ __launch_bounds__(THREADS) void render(const Scene *scene, float *pixels) {
  float x = float(threadIdx.x) / THREADS - 0.5f, y = 0.5f - float(blockIdx.x) / THREADS;
  Ray ray = {{0, 0, 0}, float3{x, y, 1} * rsqrtf(x * x + y * y + 1)};
  float light = trace(*scene, ray, 3);
  pixels[blockIdx.x * THREADS + threadIdx.x] = light - block_mean(light);
}

template <typename Count>
__global__ __launch_bounds__(THREADS) void count_bright(const float *pixels, Count *total) {
  Count in_row = block_sum<Count>(pixels[blockIdx.x * THREADS + threadIdx.x] > 0);
  if (threadIdx.x == 0) atomicAdd(total, in_row);
}

// The number of pixels that are brighter than their row, or -1 if HIP fails.
int bright_pixels() {
  struct Memory {
    Scene scene;
    float pixels[THREADS * THREADS];
    int total;
  } *memory;
  if (hipMalloc(&memory, sizeof *memory) != hipSuccess) return -1;
  int total;
  bool ok = hipMemset(memory, 0, sizeof *memory) == hipSuccess;
  set_up<<<1, 1>>>(&memory->scene);
  render<<<THREADS, THREADS>>>(&memory->scene, memory->pixels);
  count_bright<<<THREADS, THREADS>>>(memory->pixels, &memory->total);
  ok &= hipMemcpy(&total, &memory->total, sizeof total, hipMemcpyDeviceToHost) == hipSuccess;
  ok &= hipFree(memory) == hipSuccess;
  return ok ? total : -1;
}
