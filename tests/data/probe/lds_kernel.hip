// This kernel has a file to itself, so that the others need not be compiled together with lds.hip.
#include "probe.h"

__global__ void calls_sharing(int *p) { *p = sharing(*p); }
