// Kernels whose needs come from other files.
#include "probe.h"

__global__ void plain(int *p) { *p = 1; }
__global__ void calls_heavy(int *p) { *p = heavy(*p); }
__global__ void calls_framed(int *p) { *p = framed(*p); }
__global__ void calls_recursive(int *p) { *p = recursive(*p); }
static __global__ void namesake(int *p) { *p = heavy(*p) + 1; }
template <int N> __global__ __attribute__((amdgpu_flat_work_group_size(1, N))) void bounded(int *p) { *p = N; }

// The new driver registers device code before the program's constructors, and the old one after them.
static struct Early {
  Early() { print_kernel("early", plain); }
} early;

int main() {
  print_kernel("plain", plain);
  print_kernel("calls_heavy", calls_heavy);
  print_kernel("calls_framed", calls_framed);
  print_kernel("calls_recursive", calls_recursive);
  print_kernel("calls_sharing", calls_sharing);
  print_kernel("namesake_in_main", namesake);
  print_kernel("bounded", bounded<128>);
  print_variable("counter", &counter);
  print_variable("table", &table);
  printf("managed value=%d\n", managed);
  print_callees();
  print_library();
}
