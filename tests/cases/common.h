#ifdef __cplusplus
#define KERNEL extern "C" __attribute__((amdgpu_kernel, visibility("protected")))
#else
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#endif
#define OUTLINED __attribute__((noinline))
#define TOUCH(reg) __asm__ volatile("v_mov_b32 " #reg ", 0" ::: #reg)
