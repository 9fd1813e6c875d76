#pragma once
#include <hip/hip_runtime.h>

constexpr int THREADS = 256;

struct Ray {
  float3 origin, direction;
};

struct Shape {
  // How far along the ray the shape is. Negative for a miss.
  __device__ virtual float distance(const Ray &ray) const = 0;
  __device__ virtual Ray bounce(const Ray &ray, float distance) const = 0;
};

struct Scene {
  const Shape *shapes[2];
  alignas(16) char storage[2][64];
};

// shapes.hip
__device__ void furnish(Scene &scene);

// trace.hip
__device__ float trace(const Scene &scene, const Ray &ray, int bounces);
__device__ float block_mean(float value);

// Each instance has one array in LDS, however many files use it.
template <typename T> __device__ __noinline__ T block_sum(T value) {
  __shared__ T partial[THREADS];
  partial[threadIdx.x] = value;
  for (unsigned half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  __syncthreads();
  T sum = partial[0];
  __syncthreads();
  return sum;
}
