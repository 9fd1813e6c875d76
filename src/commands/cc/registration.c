/* Tells the HIP runtime of a program's fat binary, kernels and variables. Objects of clang's new
   offload driver only list those in a section, and leave this code to the link. */

typedef __SIZE_TYPE__ size_t;

/* An entry from clang 20 on. It starts with a zero, where an older one starts with an address. */
struct entry {
    unsigned long long reserved;
    unsigned short version, language;
    unsigned flags;
    void *address;
    char *name;
    unsigned long long size, data;
    void *managed_pointer;
};

struct old_entry {
    void *address;
    char *name;
    size_t size;
    int flags, data;
};

enum { VARIABLE, MANAGED, SURFACE, TEXTURE, KIND_MASK = 7, EXTERN = 8, CONSTANT = 16, NORMALIZED = 32 };

void **__hipRegisterFatBinary(const void *);
void __hipUnregisterFatBinary(void **);
void __hipRegisterFunction(void **, void *, char *, char *, int, void *, void *, void *, void *, void *);
void __hipRegisterVar(void **, void *, char *, char *, int, size_t, int, int);
void __hipRegisterManagedVar(void **, void *, void *, char *, size_t, unsigned);
void __hipRegisterSurface(void **, void *, char *, char *, int, int);
void __hipRegisterTexture(void **, void *, char *, char *, int, int, int);
int atexit(void (*)(void));

/* The section has the first name up to clang 20. Empty ones make the linker define both ranges. */
#define HIDDEN __attribute__((visibility("hidden")))
HIDDEN extern char __start_hip_offloading_entries[], __stop_hip_offloading_entries[];
HIDDEN extern char __start_llvm_offload_entries[], __stop_llvm_offload_entries[];
HIDDEN extern char kdlink_fat_binary[];
__asm__(".pushsection hip_offloading_entries,\"awR\",@progbits\n.popsection\n"
        ".pushsection llvm_offload_entries,\"awR\",@progbits\n.popsection\n"
        ".pushsection .hip_fatbin,\"aR\",@progbits\n.p2align 12\n"
        "kdlink_fat_binary:\n.incbin " FAT_BINARY_PATH "\n.popsection\n");

__attribute__((section(".hipFatBinSegment"), aligned(8))) static struct {
    unsigned magic, version;
    void *binary, *unused;
} wrapper = {0x48495046, 1, kdlink_fat_binary, 0};

static void **handle;

static void register_entry(struct entry e) {
    int is_extern = !!(e.flags & EXTERN), kind = e.flags & KIND_MASK;
    if (e.size == 0)
        __hipRegisterFunction(handle, e.address, e.name, e.name, -1, 0, 0, 0, 0, 0);
    else if (kind == VARIABLE)
        __hipRegisterVar(handle, e.address, e.name, e.name, is_extern, e.size, !!(e.flags & CONSTANT), 0);
    else if (kind == MANAGED)
        __hipRegisterManagedVar(handle, e.managed_pointer, e.address, e.name, e.size, e.data);
    else if (kind == SURFACE)
        __hipRegisterSurface(handle, e.address, e.name, e.name, e.data, is_extern);
    else if (kind == TEXTURE)
        __hipRegisterTexture(handle, e.address, e.name, e.name, e.data, !!(e.flags & NORMALIZED), is_extern);
}

static void register_section(char *at, char *end) {
    while (at < end) {
        struct old_entry old = *(struct old_entry *)at;
        if (old.address == 0) {
            register_entry(*(struct entry *)at);
            at += sizeof(struct entry);
            continue;
        }
        /* An old entry lacks a managed variable's second address, and clang 19 leaves it out too. */
        if ((old.flags & KIND_MASK) != MANAGED)
            register_entry((struct entry){.flags = old.flags, .address = old.address, .name = old.name,
                                          .size = old.size, .data = old.data});
        at += sizeof old;
    }
}

static void unregister(void) { __hipUnregisterFatBinary(handle); }

/* Before the program's own constructors, which may launch kernels. */
__attribute__((constructor(101))) static void register_all(void) {
    handle = __hipRegisterFatBinary(&wrapper);
    register_section(__start_hip_offloading_entries, __stop_hip_offloading_entries);
    register_section(__start_llvm_offload_entries, __stop_llvm_offload_entries);
    atexit(unregister);
}
