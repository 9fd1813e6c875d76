# A HIP program whose device code is compiled file by file, and linked without LTO.
#
#   cmake -S samples/hip -B build -G Ninja && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(tracer LANGUAGES CXX)

set(HIP_OPTIONS "" CACHE STRING "Further options for clang, such as --rocm-path=")
find_library(HIP_RUNTIME amdhip64 PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES lib REQUIRED)

find_program(KDLINK_EXECUTABLE kdlink REQUIRED)
execute_process(COMMAND "${KDLINK_EXECUTABLE}" cmake
  OUTPUT_FILE "${CMAKE_BINARY_DIR}/Kdlink.cmake" COMMAND_ERROR_IS_FATAL ANY)
include("${CMAKE_BINARY_DIR}/Kdlink.cmake")

kdlink_add_image(device
  SOURCES kernels.hip shapes.hip trace.hip
  TARGETS gfx942 gfx1100
  COMPILE_OPTIONS -std=c++17 ${HIP_OPTIONS}
  HOST_LIBRARY kernels)

add_executable(tracer main.cpp)
target_link_libraries(tracer kernels "${HIP_RUNTIME}")
kdlink_add_check(tracer)
