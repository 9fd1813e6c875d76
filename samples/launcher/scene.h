#pragma once

#include <hip/hip_runtime.h>

constexpr int threads = 64;

struct Shape {
  __device__ virtual float area() const = 0;
};

// A shape, with the shapes that lie inside it.
struct Node {
  const Shape *shape;
  const Node *left, *right;
};

// shapes.hip
extern __device__ float scale;
__device__ float total_area(const Node *node);
const Node *make_scene();

// tiles.hip
__device__ float block_sum(float value);
void square(float *matrix);
