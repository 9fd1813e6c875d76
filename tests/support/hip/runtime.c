/* Stands in for libamdhip64. It prints what a program registers, and the registered name of each
   kernel and variable that the program then uses. No device code runs. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wrapper {
    unsigned magic, version;
    const char *binary;
};

static struct { const void *address; const char *name; } symbols[64];
static unsigned symbol_count;
static void *handles[8];
static unsigned handle_count;

static void remember(void **handle, const void *address, const char *name) {
    if (handle < handles || handle >= handles + handle_count || symbol_count == 64)
        abort();
    symbols[symbol_count].address = address;
    symbols[symbol_count++].name = name;
}

static const char *name_at(const void *address) {
    for (unsigned i = 0; i < symbol_count; i++)
        if (symbols[i].address == address)
            return symbols[i].name;
    return "nothing";
}

void **__hipRegisterFatBinary(const struct wrapper *wrapper) {
    printf("fat-binary %.24s magic=%x version=%u\n", wrapper->binary, wrapper->magic, wrapper->version);
    return &handles[handle_count++];
}

void __hipUnregisterFatBinary(void **handle) { printf("unregister %td\n", handle - handles); }

void __hipRegisterFunction(void **handle, const void *stub, const char *function, const char *name, int limit) {
    remember(handle, stub, name);
    printf("kernel %s same=%d limit=%d\n", name, !strcmp(function, name), limit);
}

void __hipRegisterVar(void **handle, const void *shadow, const char *variable, const char *name, int is_extern,
                      size_t size, int constant, int global) {
    remember(handle, shadow, name);
    printf("variable %s same=%d extern=%d size=%zu constant=%d global=%d\n", name, !strcmp(variable, name),
           is_extern, size, constant, global);
}

/* The two addresses are easy to swap. The first is a null pointer's, and the second the value's. */
void __hipRegisterManagedVar(void **handle, void **pointer, int *initial, const char *name, size_t size,
                             unsigned alignment) {
    remember(handle, pointer, name);
    printf("managed %s size=%zu alignment=%u initial=%d\n", name, size, alignment, *initial);
    *pointer = initial;
}

void __hipRegisterSurface(void) { puts("surface"); }
void __hipRegisterTexture(void) { puts("texture"); }

int __hipPushCallConfiguration(void) { return 0; }
int __hipPopCallConfiguration(void) { return 0; }
int hipDeviceSynchronize(void) { return 0; }
int hipMemset(void) { return 0; }
int hipMalloc(void **memory, size_t size) { return !(*memory = malloc(size)); }
int hipLaunchKernel(const void *stub) { return printf("launch %s\n", name_at(stub)) < 0; }
int hipMemcpyToSymbol(const void *shadow) { return printf("copy %s\n", name_at(shadow)) < 0; }
