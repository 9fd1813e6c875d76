# kdlink as a step of a CMake build. `kdlink cmake` prints this file.
#
# kdlink_enable(<target> [MODE thin|object|lto] [MANIFEST <file>] [OPTIONS <option>...])
#
#   Compiles and links an ordinary -fgpu-rdc target through `kdlink cc`: an executable, or a shared,
#   module, static or object library, in the language HIP or as C++ with `-x hip`. OPTIONS are those
#   of `kdlink cc`, such as `--min-occupancy 4`. A launcher that the target has, such as ccache, stays.
#   The device code of a static or object library is linked by the targets that use it, so these are
#   enabled too, with the library's arguments unless they have their own.
#
#   This enables every target of a project, with no edit to it:
#
#     kdlink cmake > Kdlink.cmake
#     cmake -B build -DCMAKE_PROJECT_INCLUDE="$PWD/Kdlink.cmake" -DKDLINK_ENABLE=ON
#
#   KDLINK_MODE, KDLINK_MANIFEST and the list KDLINK_OPTIONS stand in for arguments that are not given.
#   A relative KDLINK_MANIFEST starts at the top source folder. It takes CMake 3.21, and a Makefile or
#   Ninja generator. Custom commands, and so FindHIP's hip_add_executable, are not covered. Nor are the
#   builds that ExternalProject_Add starts, each of which gets a warning.
#
# kdlink_add_image(<name> SOURCES <file>... TARGETS <gpu>...
#                  [OUTPUT <file>] [BUNDLE] [COMPRESS] [TIGHTEN] [MANIFEST <file>]
#                  [INCLUDE_DIRECTORIES <folder>...] [COMPILE_DEFINITIONS <definition>...]
#                  [COMPILE_OPTIONS <option>...] [LIBRARIES <archive>...] [LINK_OPTIONS <option>...]
#                  [HOST_LIBRARY <name>])
#
#   Compiles each C, C++, OpenCL, HIP or assembly source for each GPU, and links the objects. One
#   GPU gives the code object <name>.hsaco. Several, BUNDLE, COMPRESS or HOST_LIBRARY give the fat
#   binary <name>.hipfb. The target's property KDLINK_IMAGE has the path. LINK_OPTIONS go to lld.
#   HOST_LIBRARY adds a static library of the HIP sources' host code with the fat binary embedded.
#   It needs the old offload driver, which clang 24 lacks; there, use kdlink_enable with MODE object.
#
# kdlink_add_check(<target> [PATCH] [MANIFEST <file>] [OPTIONS <option>...])
#
#   Runs `kdlink check` on an executable, library or image whenever it is built, or with PATCH,
#   `kdlink patch --in-place`. Call it in the folder that defines the target.
#
# KDLINK_EXECUTABLE and KDLINK_CLANG name the programs.

include_guard(GLOBAL)
# CMAKE_PROJECT_INCLUDE gives a file no scope of its own, and the project's policies must not change.
cmake_policy(PUSH)
# Makefile generators read dependency files from this version on.
cmake_policy(VERSION 3.20...3.31)

find_program(KDLINK_EXECUTABLE kdlink REQUIRED)
find_program(KDLINK_CLANG NAMES clang-23 clang-24 amdclang clang clang-22 clang-19
  PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin llvm/bin)

# Only at the end are all targets known, with the launchers that the project gives them.
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _kdlink_end_folder)

function(kdlink_enable target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODE;MANIFEST" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kdlink_enable: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _kdlink_require_mode("kdlink_enable: MODE" "${arg_MODE}")
  _kdlink_is_compiled("${target}" is_compiled)
  if(NOT is_compiled)
    message(FATAL_ERROR "kdlink_enable: ${target} is not an executable or library that this project compiles")
  endif()
  _kdlink_unalias(target)
  if(arg_MANIFEST)
    _kdlink_absolute(arg_MANIFEST)
  endif()
  set_target_properties(${target} PROPERTIES _KDLINK_ENABLED ON _KDLINK_MODE "${arg_MODE}"
    _KDLINK_MANIFEST "${arg_MANIFEST}" _KDLINK_OPTIONS "${arg_OPTIONS}")
  set_property(GLOBAL PROPERTY _KDLINK_ENABLED ON)
endfunction()

function(kdlink_add_image name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "BUNDLE;COMPRESS;TIGHTEN" "OUTPUT;MANIFEST;HOST_LIBRARY"
    "SOURCES;TARGETS;INCLUDE_DIRECTORIES;COMPILE_DEFINITIONS;COMPILE_OPTIONS;LIBRARIES;LINK_OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kdlink_add_image: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT arg_SOURCES OR NOT arg_TARGETS)
    message(FATAL_ERROR "kdlink_add_image needs SOURCES and TARGETS")
  elseif(NOT KDLINK_CLANG)
    message(FATAL_ERROR "kdlink_add_image found no clang; name one in KDLINK_CLANG")
  endif()
  list(REMOVE_DUPLICATES arg_SOURCES)
  list(REMOVE_DUPLICATES arg_TARGETS)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.dir")

  set(options -O2)
  foreach(include IN LISTS arg_INCLUDE_DIRECTORIES)
    _kdlink_absolute(include)
    list(APPEND options "-I${include}")
  endforeach()
  list(TRANSFORM arg_COMPILE_DEFINITIONS PREPEND -D)
  list(APPEND options ${arg_COMPILE_DEFINITIONS} ${arg_COMPILE_OPTIONS})

  _kdlink_object_linking(object_linking)
  # Without .amdgpu.info, this section is what gives each function's frame.
  set(facts -fstack-size-section)
  if(object_linking)
    set(facts -mllvm -amdgpu-enable-object-linking)
  endif()

  if(arg_HOST_LIBRARY AND object_linking)
    _kdlink_require_old_driver()
  endif()

  set(objects "")
  set(host_objects "")
  set(unit_ids "")
  foreach(source IN LISTS arg_SOURCES)
    _kdlink_absolute(source)
    file(RELATIVE_PATH relative "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
    string(REPLACE "../" "__/" stem "${relative}")
    get_source_file_property(language "${source}" LANGUAGE)
    set(hip "")
    if(source MATCHES "\\.hip$" OR language STREQUAL "HIP")
      if(NOT object_linking)
        message(FATAL_ERROR "HIP sources need clang 23 or later, and KDLINK_CLANG is ${KDLINK_CLANG}")
      endif()
      # The host and device halves of a file agree on the names of its static symbols by this id.
      set(hip -x hip -fgpu-rdc "-cuid=${name}/${relative}")
    endif()

    foreach(gpu IN LISTS arg_TARGETS)
      if(hip)
        set(mode ${hip} --offload-arch=${gpu} --offload-device-only --no-gpu-bundle-output
          -fno-offload-lto ${facts})
      elseif(source MATCHES "\\.[sS]$")
        set(mode --target=amdgcn-amd-amdhsa -mcpu=${gpu} -x assembler-with-cpp -Qunused-arguments)
      else()
        set(mode --target=amdgcn-amd-amdhsa -mcpu=${gpu} ${facts})
      endif()
      string(REPLACE ":" "_" subfolder "${gpu}")
      set(object "${folder}/${subfolder}/${stem}.o")
      _kdlink_compile("${source}" "${object}" "${relative} for ${gpu}" ${mode} ${options})
      list(APPEND objects "${object}")
    endforeach()

    if(hip AND arg_HOST_LIBRARY)
      list(TRANSFORM arg_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE gpus)
      set(object "${folder}/host/${stem}.o")
      _kdlink_compile("${source}" "${object}" "${relative} for the host"
        ${hip} ${gpus} --offload-host-only --no-offload-new-driver -fPIC ${options})
      list(APPEND host_objects "${object}")
      list(APPEND unit_ids "${name}/${relative}")
    endif()
  endforeach()

  list(LENGTH arg_TARGETS count)
  set(flags "")
  set(image "${name}.hsaco")
  if(count GREATER 1 OR arg_BUNDLE OR arg_COMPRESS OR arg_HOST_LIBRARY)
    set(flags --bundle)
    set(image "${name}.hipfb")
  endif()
  if(arg_OUTPUT)
    set(image "${arg_OUTPUT}")
  endif()
  cmake_path(ABSOLUTE_PATH image BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  cmake_path(GET image PARENT_PATH image_folder)
  if(arg_COMPRESS)
    list(APPEND flags --compress)
  endif()
  if(arg_TIGHTEN)
    list(APPEND flags --tighten)
  endif()
  if(arg_MANIFEST)
    _kdlink_absolute(arg_MANIFEST)
    list(APPEND flags --manifest "${arg_MANIFEST}")
  endif()
  foreach(library IN LISTS arg_LIBRARIES)
    _kdlink_absolute(library)
    list(APPEND objects "${library}")
  endforeach()

  add_custom_command(OUTPUT "${image}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${image_folder}"
    COMMAND "${KDLINK_EXECUTABLE}" link --keep-facts ${flags} ${objects} -o "${image}"
      -- ${arg_LINK_OPTIONS}
    DEPENDS ${objects} ${arg_MANIFEST} "${KDLINK_EXECUTABLE}"
    COMMENT "Linking device image ${name}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${image}")
  set_target_properties(${name} PROPERTIES KDLINK_IMAGE "${image}")

  if(arg_HOST_LIBRARY)
    _kdlink_embed("${image}" "${folder}/host/fat-binary" ${unit_ids})
    add_library(${arg_HOST_LIBRARY} STATIC ${host_objects} "${folder}/host/fat-binary.o")
    set_target_properties(${arg_HOST_LIBRARY} PROPERTIES LINKER_LANGUAGE CXX)
    add_dependencies(${arg_HOST_LIBRARY} ${name})
  endif()
endfunction()

function(kdlink_add_check target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PATCH" "MANIFEST" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kdlink_add_check: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(command "${KDLINK_EXECUTABLE}" check)
  if(arg_PATCH)
    set(command "${KDLINK_EXECUTABLE}" patch --in-place)
  endif()
  if(arg_MANIFEST)
    _kdlink_absolute(arg_MANIFEST)
    list(APPEND command --manifest "${arg_MANIFEST}")
  endif()
  list(APPEND command ${arg_OPTIONS})

  get_target_property(image ${target} KDLINK_IMAGE)
  if(NOT image)
    add_custom_command(TARGET ${target} POST_BUILD
      COMMAND ${command} "$<TARGET_FILE:${target}>" VERBATIM)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${arg_MANIFEST})
  elseif(arg_PATCH)
    message(FATAL_ERROR "${target} is linked by kdlink, and needs no PATCH")
  else()
    # A step after a custom target would run in every build.
    set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${target}.checked")
    add_custom_command(OUTPUT "${stamp}"
      COMMAND ${command} "${image}"
      COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
      DEPENDS "${image}" ${arg_MANIFEST}
      COMMENT "Checking device image ${target}"
      VERBATIM)
    add_custom_target(${target}_check ALL DEPENDS "${stamp}")
    add_dependencies(${target}_check ${target})
  endif()
endfunction()

macro(_kdlink_absolute variable)
  cmake_path(ABSOLUTE_PATH ${variable} NORMALIZE)
endmacro()

macro(_kdlink_unalias variable)
  get_property(_kdlink_real TARGET ${${variable}} PROPERTY ALIASED_TARGET)
  if(_kdlink_real)
    set(${variable} ${_kdlink_real})
  endif()
endmacro()

function(_kdlink_require_mode what mode)
  if(NOT mode MATCHES "^(thin|object|lto)?$")
    message(FATAL_ERROR "${what} is `${mode}`; the modes are thin, object and lto")
  endif()
endfunction()

function(_kdlink_is_compiled target result)
  set(${result} OFF PARENT_SCOPE)
  if(TARGET "${target}")
    get_property(type TARGET ${target} PROPERTY TYPE)
    get_property(imported TARGET ${target} PROPERTY IMPORTED)
    if(NOT imported AND type MATCHES "^(EXECUTABLE|(SHARED|MODULE|STATIC|OBJECT)_LIBRARY)$")
      set(${result} ON PARENT_SCOPE)
    endif()
  endif()
endfunction()

# CMake has no hook for the start of a folder, but it sets CMAKE_CURRENT_LIST_DIR there.
function(_kdlink_start_folder variable access)
  get_property(started DIRECTORY PROPERTY _KDLINK_STARTED)
  if(started OR NOT access STREQUAL "MODIFIED_ACCESS")
    return()
  endif()
  set_property(DIRECTORY PROPERTY _KDLINK_STARTED ON)
  # A source folder may be added twice, and then only its binary folders tell the two apart.
  set_property(GLOBAL APPEND PROPERTY _KDLINK_FOLDERS "${CMAKE_CURRENT_BINARY_DIR}")
  # The folders that the top one names in subdirs() are read after its end.
  get_property(top_has_ended GLOBAL PROPERTY _KDLINK_TOP_HAS_ENDED)
  if(top_has_ended)
    cmake_language(DEFER CALL _kdlink_end_folder)
  endif()
endfunction()
variable_watch(CMAKE_CURRENT_LIST_DIR _kdlink_start_folder)

# The project's own deferred calls may add targets or set launchers, so this one goes behind them.
# It does so only a few times, since one of those may want to be last too.
function(_kdlink_end_folder)
  cmake_language(DEFER GET_CALL_IDS waiting)
  get_property(turns DIRECTORY PROPERTY _KDLINK_TURNS)
  list(LENGTH turns count)
  if(NOT waiting STREQUAL "" AND count LESS 16)
    set_property(DIRECTORY APPEND PROPERTY _KDLINK_TURNS turn)
    cmake_language(DEFER CALL _kdlink_end_folder)
    return()
  endif()
  set_property(DIRECTORY PROPERTY _KDLINK_STARTED ON)
  set_property(GLOBAL PROPERTY _KDLINK_TOP_HAS_ENDED ON)
  _kdlink_add_launchers()
endfunction()

# Sets `all_targets` to the targets so far, and `enable_all` to whether any folder has KDLINK_ENABLE.
function(_kdlink_survey_project all_targets enable_all)
  set(${enable_all} OFF PARENT_SCOPE)
  get_property(folders GLOBAL PROPERTY _KDLINK_FOLDERS)
  # Only the tree of source folders leads to those that were read before this file.
  set(waiting "${CMAKE_SOURCE_DIR}")
  while(NOT waiting STREQUAL "")
    list(POP_FRONT waiting folder)
    list(APPEND folders "${folder}")
    get_property(below DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
    list(APPEND waiting ${below})
  endwhile()
  set(found "")
  foreach(folder IN LISTS folders)
    get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
    list(APPEND found ${targets})
    get_directory_property(enable DIRECTORY "${folder}" DEFINITION KDLINK_ENABLE)
    if(enable)
      set(${enable_all} ON PARENT_SCOPE)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(${all_targets} ${found} PARENT_SCOPE)
endfunction()

# This runs again after each folder of subdirs(), and then passes over the targets that it has done.
function(_kdlink_add_launchers)
  _kdlink_survey_project(targets enable_all)
  get_property(some_target GLOBAL PROPERTY _KDLINK_ENABLED)
  if(NOT enable_all AND NOT some_target)
    return()
  elseif(CMAKE_VERSION VERSION_LESS 3.21 OR NOT CMAKE_GENERATOR MATCHES "Make|Ninja")
    message(FATAL_ERROR "`kdlink cc` needs CMake 3.21 or later, and a Makefile or Ninja generator")
  endif()
  _kdlink_require_mode(KDLINK_MODE "${KDLINK_MODE}")
  foreach(target IN LISTS targets)
    get_property(done TARGET ${target} PROPERTY _KDLINK_DONE)
    if(done)
      continue()
    endif()
    _kdlink_is_compiled(${target} is_compiled)
    get_property(is_external TARGET ${target} PROPERTY _EP_SOURCE_DIR SET)
    if(is_compiled)
      _kdlink_find_enabled(${target} enabled)
      if(enabled OR enable_all)
        _kdlink_add_launcher(${target} "${enabled}")
        set_property(TARGET ${target} PROPERTY _KDLINK_DONE ON)
      endif()
    elseif(is_external AND enable_all)
      message(WARNING "KDLINK_ENABLE does not reach the external project ${target}. If that links "
        "device code, give it CMAKE_PROJECT_INCLUDE and KDLINK_ENABLE in its CMAKE_ARGS.")
      set_property(TARGET ${target} PROPERTY _KDLINK_DONE ON)
    endif()
  endforeach()
endfunction()

# Sets `result` to `target` if it is enabled, or else to the nearest enabled library whose objects it
# may link. A link without kdlink would leave the kernels of those objects with short descriptors.
function(_kdlink_find_enabled target result)
  set(${result} "" PARENT_SCOPE)
  get_property(some_target GLOBAL PROPERTY _KDLINK_ENABLED)
  if(NOT some_target)
    return()
  endif()
  set(waiting ${target})
  while(NOT waiting STREQUAL "")
    list(POP_FRONT waiting next)
    if(NOT TARGET "${next}" OR DEFINED "seen_${next}")
      continue()
    endif()
    set("seen_${next}" ON)
    _kdlink_unalias(next)
    get_property(type TARGET ${next} PROPERTY TYPE)
    get_property(enabled TARGET ${next} PROPERTY _KDLINK_ENABLED)
    get_property(used TARGET ${next} PROPERTY INTERFACE_LINK_LIBRARIES)
    # A shared library has linked its own device code, but may pass other libraries on.
    if(next STREQUAL target OR NOT type MATCHES "EXECUTABLE|SHARED|MODULE")
      if(enabled)
        set(${result} ${next} PARENT_SCOPE)
        return()
      endif()
      get_property(libraries TARGET ${next} PROPERTY LINK_LIBRARIES)
      get_property(sources TARGET ${next} PROPERTY SOURCES)
      get_property(passed_on TARGET ${next} PROPERTY INTERFACE_SOURCES)
      string(REGEX MATCHALL "TARGET_OBJECTS:[^>]+" objects "${sources};${passed_on}")
      list(APPEND used ${libraries} ${objects})
    endif()
    # Generator expressions have no value yet, so every name in one counts.
    string(REGEX MATCHALL "([A-Za-z0-9_.+-]|::)+" names "${used}")
    list(APPEND waiting ${names})
  endwhile()
endfunction()

# The arguments are those that kdlink_enable got for `enabled`, which may be empty.
function(_kdlink_add_launcher target enabled)
  foreach(name MODE MANIFEST OPTIONS)
    set(${name} "")
    if(enabled)
      get_property(${name} TARGET ${enabled} PROPERTY _KDLINK_${name})
    endif()
    if("${${name}}" STREQUAL "")
      set(${name} "${KDLINK_${name}}")
    endif()
  endforeach()
  set(compile "${KDLINK_EXECUTABLE}" cc)
  if(MODE)
    list(APPEND compile --mode ${MODE})
  endif()
  # Only the link reads these, so a change to them compiles nothing.
  set(link ${compile} ${OPTIONS})
  if(MANIFEST)
    _kdlink_absolute(MANIFEST)
    list(APPEND link --manifest "${MANIFEST}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${MANIFEST}")
  endif()

  # The older way to name ccache would put it before kdlink, which it would take for the compiler.
  get_property(rule TARGET ${target} PROPERTY RULE_LAUNCH_COMPILE)
  if(rule MATCHES "(^|/)ccache\"?$")
    _kdlink_shell_words(words ${compile})
    set_property(TARGET ${target} PROPERTY RULE_LAUNCH_COMPILE "${words} ${rule}")
  else()
    _kdlink_prepend(${target} HIP_COMPILER_LAUNCHER ${compile})
    _kdlink_prepend(${target} CXX_COMPILER_LAUNCHER ${compile})
  endif()
  if(CMAKE_GENERATOR MATCHES "Make")
    # make compiles again when the flags change, but not when the launcher does.
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_DEFINITIONS "KDLINK_CC=${MODE}")
  endif()
  _kdlink_add_link_launcher(${target} ${link})
endfunction()

# `kdlink cc` runs its command an extra time with -###, so it must come before compilers only. CMake
# puts a linker launcher where a link rule names the compiler, and so never before ar or `cmake -E`.
function(_kdlink_add_link_launcher target)
  get_property(type TARGET ${target} PROPERTY TYPE)
  if(type STREQUAL "EXECUTABLE")
    set(rule_name LINK_EXECUTABLE)
  elseif(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
    string(REPLACE "MODULE_LIBRARY" "SHARED_MODULE" rule_name "CREATE_${type}")
  elseif(type STREQUAL "STATIC_LIBRARY")
    set(rule_name CREATE_STATIC_LIBRARY)
  else()
    return()
  endif()
  get_property(folder TARGET ${target} PROPERTY BINARY_DIR)
  get_property(languages TARGET ${target} PROPERTY LINKER_LANGUAGE)
  if(NOT languages)
    set(languages HIP CXX)
  endif()
  foreach(language IN LISTS languages)
    get_directory_property(rule DIRECTORY "${folder}" DEFINITION CMAKE_${language}_${rule_name})
    if(rule STREQUAL "" OR rule MATCHES "<CMAKE_[A-Za-z]+_COMPILER>")
      continue()
    elseif(type STREQUAL "STATIC_LIBRARY" AND NOT rule MATCHES "--emit-static-lib")
      # This rule runs an archiver, which links no device code.
      continue()
    elseif(rule MATCHES ";")
      message(FATAL_ERROR "kdlink cannot tell which command of CMAKE_${language}_${rule_name} links "
        "${target}. Write the compiler there as <CMAKE_${language}_COMPILER>.")
    endif()
    # The project's own rule is one command, such as `hipcc <OBJECTS> ...`.
    get_property(outer TARGET ${target} PROPERTY RULE_LAUNCH_LINK)
    _kdlink_shell_words(words ${ARGN})
    set_property(TARGET ${target} PROPERTY RULE_LAUNCH_LINK "${outer} ${words}")
    return()
  endforeach()
  list(APPEND languages HIP CXX C Fortran)
  list(REMOVE_DUPLICATES languages)
  foreach(language IN LISTS languages)
    _kdlink_prepend(${target} ${language}_LINKER_LAUNCHER ${ARGN})
  endforeach()
endfunction()

function(_kdlink_prepend target property)
  get_property(old TARGET ${target} PROPERTY ${property})
  set_property(TARGET ${target} PROPERTY ${property} ${ARGN} ${old})
endfunction()

function(_kdlink_shell_words result)
  list(JOIN ARGN "\" \"" words)
  set(${result} "\"${words}\"" PARENT_SCOPE)
endfunction()

# Sets `result` to whether the compiler can write .amdgpu.info.
function(_kdlink_object_linking result)
  set(probe "${CMAKE_BINARY_DIR}/CMakeFiles/kdlink-probe.c")
  file(WRITE "${probe}" "")
  execute_process(
    COMMAND "${KDLINK_CLANG}" --target=amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib
      -mllvm -amdgpu-enable-object-linking -fsyntax-only "${probe}"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 works)
  set(${result} ${works} PARENT_SCOPE)
endfunction()

# With the old offload driver, a file's host code registers its kernels. With the new one it only lists
# them, for a link by clang. clang 24 takes the flag for the old driver and ignores it, so a HOST_LIBRARY
# would link there and have no kernels.
function(_kdlink_require_old_driver)
  set(probe "${CMAKE_BINARY_DIR}/CMakeFiles/kdlink-probe.hip")
  file(WRITE "${probe}" "__attribute__((device)) int variable;")
  execute_process(
    COMMAND "${KDLINK_CLANG}" -fgpu-rdc --offload-arch=gfx900 --offload-host-only --no-offload-new-driver
      -nogpuinc -nogpulib -S -emit-llvm "${probe}" -o -
    OUTPUT_VARIABLE host_code ERROR_QUIET)
  if(NOT host_code MATCHES "__hipRegisterFatBinary")
    message(FATAL_ERROR "HOST_LIBRARY needs the old offload driver, which ${KDLINK_CLANG} lacks. "
      "Compile the sources with -fgpu-rdc in an ordinary library, and use kdlink_enable with MODE object.")
  endif()
endfunction()

# Further arguments are options for clang.
function(_kdlink_compile source object description)
  cmake_path(GET object PARENT_PATH folder)
  # The driver ignores -MD when it compiles only HIP's device code, so this goes past it.
  string(REPLACE " " "\\ " rule "${object}")
  set(dependencies -Xclang -dependency-file -Xclang "${object}.d" -Xclang -MT -Xclang "${rule}"
    -Xclang -sys-header-deps)
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${KDLINK_CLANG}" ${ARGN} ${dependencies} -c "${source}" -o "${object}"
    DEPENDS "${source}"
    DEPFILE "${object}.d"
    COMMENT "Compiling ${description}"
    VERBATIM COMMAND_EXPAND_LISTS)
endfunction()

# Makes <stem>.o, which holds `image` under the names by which the host code of each file asks for
# it. Further arguments are the files' ids.
function(_kdlink_embed image stem)
  set(labels "")
  set(handles "")
  foreach(id IN LISTS ARGN)
    # clang's suffix is the first 8 bytes of the id's MD5, read as a little-endian number.
    string(MD5 digest "${id}")
    string(REGEX REPLACE "^(..)(..)(..)(..)(..)(..)(..)(..).*$" "\\8\\7\\6\\5\\4\\3\\2\\1"
      suffix "${digest}")
    string(REGEX MATCH "[^0].*" suffix "${suffix}")
    string(APPEND labels "label __hip_fatbin_${suffix}\n")
    string(APPEND handles "label __hip_gpubin_handle_${suffix}\n")
  endforeach()
  file(CONFIGURE OUTPUT "${stem}.s" @ONLY CONTENT [[
.macro label name
.globl \name
.hidden \name
\name:
.endm
.section .hip_fatbin,"a"
.p2align 12
@labels@.incbin "@image@"
.bss
.p2align 3
@handles@.zero 8
.section .note.GNU-stack,""
]])
  add_custom_command(OUTPUT "${stem}.o"
    COMMAND "${KDLINK_CLANG}" -Qunused-arguments -c "${stem}.s" -o "${stem}.o"
    DEPENDS "${stem}.s" "${image}"
    COMMENT "Embedding the fat binary"
    VERBATIM)
endfunction()

cmake_policy(POP)
