// A mock of the AMD GPU driver, to be preloaded into a program that uses ROCr.
//
// It answers just enough for ROCr, and HIP above it, to start, load code objects and launch kernels.
// No kernel executes. The runtime reaches the driver in four ways, and each has a part below: it reads
// the topology from sysfs, opens and maps device files, fills queues, and sends requests.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// The C library's own function, which the one defined here hides.
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

// The GPU's `gpu_id` in the topology that mock_gpu.rs writes.
enum { GPU_ID = 1 };

static const char *after_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

// The topology. The folder in $MOCK_TOPOLOGY stands in for the driver's.

static const char *redirect(const char *path, char buffer[PATH_MAX]) {
  const char *rest = after_prefix(path, "/sys/devices/virtual/kfd/kfd/topology");
  if (!rest)
    return path;
  snprintf(buffer, PATH_MAX, "%s%s", getenv("MOCK_TOPOLOGY"), rest);
  return buffer;
}

FILE *fopen(const char *path, const char *mode) {
  char buffer[PATH_MAX];
  return REAL(fopen)(redirect(path, buffer), mode);
}

DIR *opendir(const char *path) {
  char buffer[PATH_MAX];
  return REAL(opendir)(redirect(path, buffer));
}

// The device files. A real GPU is never opened, even on a machine that has one.

enum { MAX_FILES = 1024, READ_WRITE = PROT_READ | PROT_WRITE };
static bool mock_files[MAX_FILES];

static bool is_mock(int file) { return file >= 0 && file < MAX_FILES && mock_files[file]; }

static int open_mock(void) {
  int file = memfd_create("mock-gpu", 0);
  if (file < 0 || file >= MAX_FILES)
    abort();
  mock_files[file] = true;
  return file;
}

int open(const char *path, int flags, ...) {
  if (strcmp(path, "/dev/kfd") == 0 || after_prefix(path, "/dev/dri/renderD"))
    return open_mock();
  va_list arguments;
  va_start(arguments, flags);
  bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return REAL(open)(path, flags, mode);
}

// The next file to get this number may be an ordinary one.
int close(int file) {
  if (is_mock(file))
    mock_files[file] = false;
  return REAL(close)(file);
}

// Ordinary memory stands in for the GPU's, and the host may read and write all of it. This makes the
// system call itself, because dlsym may allocate and so come back here.
void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  if (is_mock(file))
    return (void *)syscall(SYS_mmap, address, size, READ_WRITE, flags | MAP_ANONYMOUS, -1, 0L);
  return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

// libdrm would ask the graphics driver, so its functions are replaced whole.

int drmOpenRender(int minor) { return open_mock(); }
int amdgpu_device_get_fd(void *device) { return open_mock(); }
int amdgpu_device_deinitialize(void *device) { return 0; }
int amdgpu_query_gpu_info(void *device, void *info) { return 0; }
const char *amdgpu_get_marketing_name(void *device) { return "Mock GPU"; }

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **device) {
  static char handle;
  *device = &handle;
  return 0;
}

// The queues. A thread for each retires its packets, as the GPU would.

// The packet of the last launch. A program finds this with dlsym.
hsa_kernel_dispatch_packet_t mock_last_launch;

// ROCr loads code with a copy kernel of its own, whose work has to be done for it. That kernel is known
// by its code, which directly follows a descriptor padded to 256 bytes.
static void launch(const hsa_kernel_dispatch_packet_t *packet) {
  enum { CODE_OFFSET_WORD = 2, COPY_KERNEL_CODE_OFFSET = 256 };
  if (((uint64_t *)packet->kernel_object)[CODE_OFFSET_WORD] != COPY_KERNEL_CODE_OFFSET) {
    mock_last_launch = *packet;
    return;
  }
  // The arguments are a source and a destination for each phase of the copy, and then for its end.
  // A copy has four phases, or two if its ends are not aligned alike.
  const uint64_t *arguments = packet->kernarg_address;
  uint64_t source = arguments[0], destination = arguments[1];
  unsigned phases = source % 4 == destination % 4 ? 4 : 2;
  memmove((void *)destination, (void *)source, arguments[2 * phases] - source);
}

struct queue {
  struct kfd_ioctl_create_queue_args addresses;
  pthread_t thread;
};

enum { MAX_QUEUES = 64 };
static struct queue queues[MAX_QUEUES];

static void *retire_packets(void *argument) {
  const struct kfd_ioctl_create_queue_args *queue = argument;
  _Atomic uint64_t *retired = (void *)queue->read_pointer_address;
  _Atomic uint64_t *written = (void *)queue->write_pointer_address;
  hsa_kernel_dispatch_packet_t *ring = (void *)queue->ring_base_address;
  for (;;) {
    hsa_kernel_dispatch_packet_t *packet = &ring[*retired % (queue->ring_size / sizeof *ring)];
    // The runtime writes a packet's header last. Its low byte is the type.
    uint8_t type = __atomic_load_n(&packet->header, __ATOMIC_ACQUIRE);
    if (type == HSA_PACKET_TYPE_INVALID || *retired >= *written) {
      usleep(500);
      continue;
    }
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
      launch(packet);
    // Packets of every type have their signal in the same place.
    amd_signal_t *done = (void *)packet->completion_signal.handle;
    packet->header = HSA_PACKET_TYPE_INVALID;
    ++*retired;
    if (done)
      __atomic_sub_fetch(&done->value, 1, __ATOMIC_RELEASE);
  }
  return NULL;
}

static void create_queue(struct kfd_ioctl_create_queue_args *request) {
  static _Atomic uint32_t last_id;
  request->queue_id = ++last_id;
  if (request->queue_id >= MAX_QUEUES)
    abort();
  struct queue *queue = &queues[request->queue_id];
  queue->addresses = *request;
  pthread_create(&queue->thread, NULL, retire_packets, &queue->addresses);
}

static void destroy_queue(const struct kfd_ioctl_destroy_queue_args *request) {
  pthread_cancel(queues[request->queue_id].thread);
  pthread_join(queues[request->queue_id].thread, NULL);
}

// The requests. All succeed, and only those whose answer the runtime depends on are filled in.

static void describe_address_space(struct kfd_ioctl_get_process_apertures_new_args *request) {
  struct kfd_process_device_apertures *gpu = (void *)request->kfd_process_device_apertures_ptr;
  request->num_of_nodes = 1;
  gpu->gpu_id = GPU_ID;
  // The GPU shares the host's 47-bit addresses. LDS and scratch each have 4 GB above those.
  gpu->gpuvm_base = 1ull << 24;
  gpu->gpuvm_limit = (1ull << 47) - 1;
  gpu->lds_base = 1ull << 48;
  gpu->lds_limit = gpu->lds_base + UINT32_MAX;
  gpu->scratch_base = 2ull << 48;
  gpu->scratch_limit = gpu->scratch_base + UINT32_MAX;
}

// Only the number is compared. The rest of a request's code holds the size of its argument, which
// differs between the runtime's headers and the system's.
static void answer(unsigned number, void *argument) {
  static _Atomic uint32_t allocations, events;
  switch (number) {
  case _IOC_NR(AMDKFD_IOC_GET_VERSION): {
    struct kfd_ioctl_get_version_args *request = argument;
    request->major_version = 1;
    request->minor_version = 11;
    break;
  }
  case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
    describe_address_space(argument);
    break;
  case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): {
    struct kfd_ioctl_alloc_memory_of_gpu_args *request = argument;
    request->handle = ++allocations;
    // The runtime only reserves the addresses of the GPU's own memory, and never maps them.
    if (request->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM)
      mprotect((void *)request->va_addr, request->size, READ_WRITE);
    break;
  }
  case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU): {
    struct kfd_ioctl_map_memory_to_gpu_args *request = argument;
    request->n_success = request->n_devices;
    break;
  }
  case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
    create_queue(argument);
    break;
  case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
    destroy_queue(argument);
    break;
  case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): {
    struct kfd_ioctl_create_event_args *request = argument;
    request->event_id = request->event_slot_index = ++events;
    break;
  }
  case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): {
    // No event ever comes. The pause keeps the runtime's event thread from spinning.
    struct kfd_ioctl_wait_events_args *request = argument;
    usleep(1000);
    request->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    break;
  }
  case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): {
    struct kfd_ioctl_get_clock_counters_args *request = argument;
    request->system_clock_freq = 1000000000;
    break;
  }
  case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE): {
    struct kfd_ioctl_set_xnack_mode_args *request = argument;
    request->xnack_enabled = 0;
    break;
  }
  }
}

int ioctl(int file, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  if (!is_mock(file))
    return REAL(ioctl)(file, request, argument);
  answer(_IOC_NR(request), argument);
  return 0;
}
