// Three kernels whose callees are in other files, where the compiler cannot see what they need.
#include "sample.h"

// Light by itself, but `median` is not.
KERNEL void denoise(float *out, const float *in) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  out[i] = median(in + i);
}

// Reaches mutual recursion.
KERNEL void evaluate(float *out, const struct node *nodes) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  out[i] = sum_of(nodes, i);
}

// Calls through a table.
KERNEL void tone_map(float *pixels, unsigned curve) {
  unsigned i = __builtin_amdgcn_workitem_id_x();
  pixels[i] = curves[curve % 2](pixels[i], pixels + 1024);
}
