// Virtual calls, recursion, a device variable and a static kernel.
#include <new>

#include "scene.h"

__device__ float scale = 1;

struct Circle : Shape {
  float radius = 2;
  __device__ float area() const override { return 3.14159f * radius * radius; }
};

struct Square : Shape {
  float side = 1;
  __device__ float area() const override { return side * side; }
};

struct Scene {
  Node nodes[2];
  Circle circle;
  Square square;
};

__device__ float total_area(const Node *node) {
  if (!node)
    return 0;
  return scale * node->shape->area() - total_area(node->left) - total_area(node->right);
}

// Only objects that are made on the device have its virtual functions.
static __global__ void set_up(Scene *scene) {
  scene->nodes[0] = {new (&scene->circle) Circle, &scene->nodes[1], nullptr};
  scene->nodes[1] = {new (&scene->square) Square, nullptr, nullptr};
}

const Node *make_scene() {
  Scene *scene;
  if (hipMalloc(&scene, sizeof *scene) != hipSuccess)
    return nullptr;
  set_up<<<1, 1>>>(scene);
  return scene->nodes;
}
