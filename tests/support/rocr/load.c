// Usage: load FILE DESCRIPTOR...
//
// Loads a code object with ROCr, and prints a line of JSON for each descriptor's symbol: the sizes
// that the runtime reports, or null if it finds no such symbol.

#include <fcntl.h>
#include <hsa/hsa.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define MUST(call) must(call, #call)

// The runtime's exit handlers could wait for a device that never answers, so they are skipped.
static _Noreturn void leave(int code) {
  fflush(stdout);
  _exit(code);
}

static void must(hsa_status_t status, const char *call) {
  if (status == HSA_STATUS_SUCCESS)
    return;
  const char *reason = "unknown status";
  hsa_status_string(status, &reason);
  fprintf(stderr, "%s gave %#x: %s\n", call, status, reason);
  leave(1);
}

static hsa_status_t keep_if_gpu(hsa_agent_t agent, void *gpu) {
  hsa_device_type_t type;
  MUST(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU)
    *(hsa_agent_t *)gpu = agent;
  return HSA_STATUS_SUCCESS;
}

// Symbols can be read without freezing the executable, which would copy it to the device.
static hsa_executable_t load(hsa_agent_t gpu, const char *path) {
  int file = open(path, O_RDONLY);
  if (file < 0) {
    perror(path);
    leave(1);
  }
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  MUST(hsa_code_object_reader_create_from_file(file, &reader));
  MUST(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executable));
  MUST(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  return executable;
}

static void print_sizes(hsa_executable_t executable, hsa_agent_t gpu, const char *name) {
  hsa_executable_symbol_t symbol;
  hsa_status_t lookup = hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol);
  if (lookup == HSA_STATUS_ERROR_INVALID_SYMBOL_NAME) {
    puts("null");
    return;
  }
  MUST(lookup);

  uint32_t scratch, lds;
  bool dynamic_stack;
  MUST(hsa_executable_symbol_get_info(
      symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, &scratch));
  MUST(hsa_executable_symbol_get_info(
      symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, &lds));
  MUST(hsa_executable_symbol_get_info(
      symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, &dynamic_stack));
  printf("[%u, %u, %s]\n", scratch, lds, dynamic_stack ? "true" : "false");
}

int main(int argc, char **argv) {
  hsa_agent_t gpu = {0};
  MUST(hsa_init());
  MUST(hsa_iterate_agents(keep_if_gpu, &gpu));
  hsa_executable_t executable = load(gpu, argv[1]);
  for (int index = 2; index < argc; index++)
    print_sizes(executable, gpu, argv[index]);
  leave(0);
}
