// One function for each way in which a compiler lays out a frame or makes a call.
// `dynamic_*` have a dynamic alloca. Only `indirect_*` may keep a call that is not resolved.
#define FUNCTION __attribute__((noinline))
#define KERNEL __attribute__((amdgpu_kernel))
#define PRIVATE __attribute__((address_space(5)))

typedef int wide __attribute__((ext_vector_type(32)));
struct big { int words[40]; };

int outside(int);
void use(int *);
__attribute__((visibility("default"))) int through_got(int);
__attribute__((noreturn)) void fail(void);

FUNCTION int no_stack(int i) { return i * 3; }
static FUNCTION int local(int i) { return i * i + 7; }
FUNCTION int array(int i) { int a[24] = {0}; a[i & 15] = i; a[20] = 2; return a[i >> 4]; }
FUNCTION int volatile_array(int i) { volatile int a[20]; a[i] = 1; a[3] = 2; return a[i + 1]; }
FUNCTION void only_a_pointer(int **out) { int a[4]; *out = a; }
FUNCTION int callers_object(PRIVATE int *p) { return p[300]; }
FUNCTION int aligned_leaf(int i) { _Alignas(256) volatile int a[20]; a[2] = 1; return a[i]; }
FUNCTION int aligned(int i) { _Alignas(512) int a[20]; use(a); return a[i]; }
FUNCTION int huge(int i) { int a[3000], b[3000]; use(a); use(b); return a[i] + b[2999]; }
FUNCTION int by_value(struct big b, int i) { return b.words[i] + b.words[39]; }
FUNCTION int stack_arguments(wide a, wide b) { return a[3] + b[10]; }
__attribute__((weak)) int unread_arguments(wide a, wide b) { return a[3]; }
FUNCTION int passes_on(wide a, wide b) { b[30]++; return stack_arguments(a, b); }
FUNCTION int passes(int i) { struct big b = {{i}}; return unread_arguments(i, i) + by_value(b, i); }

FUNCTION int tail(int i) { return outside(i + 1); }
FUNCTION int got_tail(int i) { return through_got(i + 1); }
FUNCTION int recurses(int i) { return i < 2 ? i : recurses(i - 1) ^ recurses(i - 2) * 3; }
FUNCTION int hoists(int n) {
  int sum = 0;
#pragma nounroll
  for (int i = 0; i < n; i++) sum += through_got(local(i)) + (i & 1 ? outside(sum) : local(sum));
  return sum;
}
FUNCTION int spills(int n) {
  int sum = 0;
#pragma nounroll
  for (int i = 0; i < n; i++) {
    sum += through_got(i);
    __asm__ volatile("" ::: "s30", "s31", "s34", "s35", "s36", "s37", "s38", "s39", "s48", "s49",
                     "s50", "s51", "s52", "s53", "s54", "s55", "s64", "s65", "s66", "s67", "vcc");
  }
  return sum;
}
FUNCTION void never_returns(int i) { use(&i); fail(); }
FUNCTION int traps(int i) { if (i > 9) __builtin_trap(); return local(i); }

FUNCTION int stored(int i) { return i + 1; }
FUNCTION int returned(int i) { return i + 2; }
FUNCTION void stores(int (**out)(int)) { *out = stored; stored(1); }
FUNCTION void *returns(void) { return returned; }
FUNCTION int indirect_call(int (*f)(int), int i) { return f(i) + 1; }
int (*pointer)(int);
#if __clang_major__ > 19
FUNCTION int indirect_tail(int i) { return pointer(i); }
#endif

#if __clang_major__ > 19
FUNCTION int dynamic_uniform(int i) {
  int *a = __builtin_alloca(__builtin_amdgcn_readfirstlane(i));
  use(a);
  return a[1];
}
FUNCTION int dynamic_leaf(int i) { volatile int *a = __builtin_alloca(i); a[i] = 1; return a[1]; }
KERNEL void dynamic_kernel(int n) { use(__builtin_alloca(n)); }
#endif
FUNCTION void dynamic_constant(int i) { if (__builtin_amdgcn_readfirstlane(i)) use(__builtin_alloca(64)); }

KERNEL void plain(int *out) { *out = 1; }
KERNEL void leaf_with_array(int *out, int i) { int a[40] = {0}; a[i] = 1; a[39] = i; *out = a[*out]; }
KERNEL void calls(int *out) { *out = local(*out); }
KERNEL void calls_with_array(int *out, int n) {
  int a[10];
  use(a);
#pragma nounroll
  for (int i = 0; i < n; i++) out[i] = hoists(a[i]) + stack_arguments(i, n);
}
