#include "sample.h"

enum { WINDOW = 81, STEPS = 64 };

// Sorts a 9 x 9 window in registers.
float median(const float *window) {
  float v[WINDOW];
#pragma unroll
  for (int i = 0; i < WINDOW; i++) v[i] = window[i];
#pragma nounroll
  for (int round = 0; round <= WINDOW / 2; round++)
#pragma unroll
    for (int phase = 0; phase < 2; phase++)
#pragma unroll
      for (int i = phase; i + 1 < WINDOW; i += 2) {
        float low = __builtin_fminf(v[i], v[i + 1]);
        v[i + 1] = __builtin_fmaxf(v[i], v[i + 1]);
        v[i] = low;
      }
  return v[WINDOW / 2];
}

static float linear(float value, const float *parameters) {
  return value * parameters[0] + parameters[1];
}

// Keeps a running total of the histogram on the stack.
static float equalise(float value, const float *histogram) {
  float total[STEPS];
  total[0] = histogram[0];
  for (int i = 1; i < STEPS; i++) total[i] = total[i - 1] + histogram[i];
  return total[(unsigned)(value * STEPS) % STEPS] / total[STEPS - 1];
}

float (*curves[2])(float, const float *) = {linear, equalise};
