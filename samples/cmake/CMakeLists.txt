# The C sample as one fat binary for two GPUs.
#
#   cmake -S samples/cmake -B build -G Ninja && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(filters LANGUAGES NONE)

find_program(KDLINK_EXECUTABLE kdlink REQUIRED)
execute_process(COMMAND "${KDLINK_EXECUTABLE}" cmake
  OUTPUT_FILE "${CMAKE_BINARY_DIR}/Kdlink.cmake" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/Kdlink.cmake")

kdlink_add_image(filters
  SOURCES ../kernels.c ../filters.c ../tree.c
  TARGETS gfx942 gfx1100
  COMPILE_OPTIONS -nogpulib)
kdlink_add_check(filters)
