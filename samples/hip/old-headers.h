// For `-include`: what the headers of HIP 5.2, as in Debian 12, expect of clang and of the device
// libraries, and today's no longer give. A ROCm whose parts match needs none of it.
#pragma once

#ifndef __AMDGCN_WAVEFRONT_SIZE
#if defined(__GFX8__) || defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)
#define __AMDGCN_WAVEFRONT_SIZE 64
#else
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif
#endif

extern "C" {
__attribute__((device, const)) double __ocml_ceil_f64(double);
__attribute__((device, const)) double __ocml_floor_f64(double);
__attribute__((device, const)) double __ocml_rint_f64(double);
__attribute__((device, const)) double __ocml_trunc_f64(double);
}

#include <hip/hip_runtime.h>

// The strongest fence serves for every order and scope.
extern "C" __device__ __attribute__((always_inline)) inline void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
