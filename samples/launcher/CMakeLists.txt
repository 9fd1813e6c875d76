# An ordinary HIP program with relocatable device code, part of it in a static library.
#
#   cmake -S samples/launcher -B build -DCMAKE_HIP_ARCHITECTURES=gfx90a && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(scene LANGUAGES HIP)

set(CMAKE_HIP_STANDARD 17)

add_library(parts STATIC shapes.hip tiles.hip)
target_compile_options(parts PUBLIC -fgpu-rdc)
target_link_options(parts PUBLIC -fgpu-rdc)

add_executable(scene main.hip)
target_link_libraries(scene parts)
