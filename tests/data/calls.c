// Calls of every kind, within one file.
#define FN __attribute__((noinline))
#define KERNEL __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, 256)))
#define USES(reg) __asm__ volatile("" ::: reg)

static FN int local(int *p) { volatile int s[20]; s[p[0]] = 1; USES("v50"); return s[p[1]]; }
FN int wide(int *p) { USES("v100"); USES("s70"); return p[3]; }
FN int tail(int *p) { return wide(p + 1); }
int other_name(int *) __attribute__((alias("tail")));
FN int in_loop(int *p) { int sum = 0; for (int i = 0; i < p[0]; i++) sum += local(p + i); return sum; }
FN int itself(int *p, int n) { return n ? itself(p, n - 1) * itself(p + 1, n - 2) : 1; }
FN int grows(int *p) { volatile int *s = __builtin_alloca(p[0]); s[1] = 2; return s[p[2]]; }

int odd(int *p, int n);
FN int even(int *p, int n) { volatile int s[9]; s[n] = 1; return n ? odd(p, n - 1) * s[1] : local(p); }
FN int odd(int *p, int n) { volatile int s[30]; s[n] = 1; return n ? even(p, n - 1) * s[2] : 0; }

static FN int stored(int *p) { USES("v60"); return p[4]; }
int (*table[])(int *) = {stored, local};
FN int through_table(int *p) { return table[p[0]](p) + 1; }

KERNEL void direct(int *p) { p[0] = in_loop(p) + other_name(p); }
KERNEL void recursive(int *p) { p[0] = even(p, p[1]) + itself(p, p[2]); }
KERNEL void indirect(int *p) { p[0] = through_table(p); }
KERNEL void dynamic(int *p) { p[0] = grows(p); }
KERNEL void n(int *p) { p[0] = 1; }
