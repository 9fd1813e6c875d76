// LDS in another file than its kernel.
#include "probe.h"

__device__ NEVER_INLINED int sharing(int x) {
  __shared__ volatile int tile[4096];
  tile[x] = x;
  return tile[x + 1];
}
