// Recursion, virtual calls, and LDS that only a kernel in another file can allocate.
#include "tracer.h"

__device__ float trace(const Scene &scene, const Ray &ray, int bounces) {
  float light = fmaxf(ray.direction.y, 0);
  if (bounces == 0) return light;
  for (const Shape *shape : scene.shapes) {
    float distance = shape->distance(ray);
    if (distance > 0) light = (light + trace(scene, shape->bounce(ray, distance), bounces - 1)) / 2;
  }
  return light;
}

__device__ float block_mean(float value) { return block_sum(value) / THREADS; }
