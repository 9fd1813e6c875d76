// Virtual functions, which other files reach only through a vtable.
#include <new>

#include "tracer.h"

namespace {

__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

__device__ Ray reflect(float3 point, float3 direction, float3 normal) {
  return {point + normal * 0.001f, direction - normal * (2 * dot(direction, normal))};
}

struct Sphere : Shape {
  float3 centre = {0, 0, 4};

  __device__ float distance(const Ray &ray) const override {
    float3 offset = centre - ray.origin;
    float along = dot(offset, ray.direction);
    float square = along * along - dot(offset, offset) + 1;
    return square < 0 ? -1 : along - sqrtf(square);
  }

  __device__ Ray bounce(const Ray &ray, float distance) const override {
    float3 point = ray.origin + ray.direction * distance;
    return reflect(point, ray.direction, point - centre);
  }
};

// Its ripples make it the costliest function that a kernel can reach.
struct Water : Shape {
  __device__ float distance(const Ray &ray) const override {
    return ray.direction.y < 0 ? (-1 - ray.origin.y) / ray.direction.y : -1;
  }

  __device__ Ray bounce(const Ray &ray, float distance) const override {
    float3 point = ray.origin + ray.direction * distance;
    float ripples[32];
    for (int i = 0; i < 32; i++) ripples[i] = sinf(point.x * i) / 16;
    float3 normal = {ripples[unsigned(point.z * 8) % 32], 1, 0};
    return reflect(point, ray.direction, normal * rsqrtf(dot(normal, normal)));
  }
};

} // namespace

__device__ void furnish(Scene &scene) {
  scene.shapes[0] = new (scene.storage[0]) Sphere;
  scene.shapes[1] = new (scene.storage[1]) Water;
}
