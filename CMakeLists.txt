cmake_minimum_required(VERSION 3.20)
if(WIN32 OR MSVC OR CMAKE_SYSTEM_NAME STREQUAL "Windows")
  message(FATAL_ERROR "xruntime does not support Windows: it needs Linux or macOS, and GCC or Clang. Use it under WSL.")
endif()
project(xruntime LANGUAGES CXX)

set(XRT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
set(XRT_PROCESSOR "${CMAKE_SYSTEM_PROCESSOR}" CACHE STRING "The processor that the compiler targets")
set(XRT_KERNELS_FROM "" CACHE PATH "A finished build, for any Python, whose kernels and runtime are linked instead of compiled")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(pybind11 3.0 CONFIG REQUIRED)
find_package(Threads REQUIRED)

find_package(xsimd 14.1 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(COPY "${pythran_dir}/xsimd" DESTINATION "${CMAKE_BINARY_DIR}/include")
  add_library(xsimd INTERFACE)
  target_include_directories(xsimd SYSTEM INTERFACE "${CMAKE_BINARY_DIR}/include")
endif()

include_directories(native)
# A contracted multiply-add would give other bits than NumPy's.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing -fno-plt -Wall -Wextra -Wno-psabi)
# GCC 12 warns about the undefined vectors inside its own AVX-512 intrinsics.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
if(XRT_SANITIZE)
  add_compile_options(-fsanitize=${XRT_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  # Checks that are copied into every unrolled vector take the compiler minutes for each file.
  add_compile_options(-fno-sanitize-address-use-after-scope -Dalways_inline=unused -Dflatten=unused -Wno-attributes)
  add_link_options(-fsanitize=${XRT_SANITIZE})
endif()

file(GLOB runtime_sources CONFIGURE_DEPENDS native/attention/*.cpp native/bands/*.cpp native/convolution/*.cpp
  native/matmul/*.cpp native/runtime/*/*.cpp native/steps/*.cpp native/tiling/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS native/python/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS native/kernels/*.cpp)

# set.cpp registers the kernels of every other file.
list(TRANSFORM kernel_sources REPLACE ".*/(.*)\\.cpp" "F(\\1)" OUTPUT_VARIABLE kernel_files)
list(REMOVE_ITEM kernel_files "F(set)")
list(JOIN kernel_files " " kernel_files)
file(CONFIGURE OUTPUT generated/kernel_files.h CONTENT "#define XRT_KERNEL_FILES(F) ${kernel_files}\n")
include_directories("${CMAKE_BINARY_DIR}/generated")

# The object files that the build XRT_KERNELS_FROM made of a target's sources.
function(find_objects result target sources)
  string(REPLACE "${PROJECT_SOURCE_DIR}/native" "${XRT_KERNELS_FROM}/CMakeFiles/${target}.dir/native" objects "${sources}")
  list(TRANSFORM objects APPEND .o)
  set(${result} ${objects} PARENT_SCOPE)
endfunction()

if(XRT_KERNELS_FROM)
  find_objects(runtime_sources _native "${runtime_sources}")
endif()
pybind11_add_module(_native NO_EXTRAS ${runtime_sources} ${binding_sources})
target_link_libraries(_native PRIVATE Python::NumPy Threads::Threads)
# pybind11's templates take far longer to compile than the bindings do, so most bindings are one unit.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
list(FILTER binding_sources EXCLUDE REGEX "/arrays\\.cpp$")  # it defines NumPy's table, which the others declare
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)
# A small call passes through a dozen files. The kernels stay out of this, each with its own flags.
if(NOT XRT_SANITIZE)
  set_property(TARGET _native PROPERTY INTERPROCEDURAL_OPTIMIZATION ON)
endif()

# Oldest first: of two copies of a shared inline function, the linker keeps the first.
function(add_kernels target namespace sources)
  if(XRT_KERNELS_FROM)
    find_objects(objects ${target} "${sources}")
    target_sources(_native PRIVATE ${objects})
    return()
  endif()
  add_library(${target} OBJECT ${sources})
  target_compile_definitions(${target} PRIVATE XRT_ISA=${namespace})
  target_compile_options(${target} PRIVATE -fno-exceptions ${ARGN})
  target_link_libraries(${target} PRIVATE xsimd)
  target_link_libraries(_native PRIVATE ${target})
endfunction()

# Builds native/matmul/kernels/<file>.cpp as `name`, with the flags that follow. The backend of the instruction set `set`
# uses its records if `condition`, a C++ expression, holds on the CPU. For the same types, a later call overrides an earlier one.
function(add_matmul_kernels set name file condition)
  add_kernels(matmul_${set}_${name} ${set}_${name} "${PROJECT_SOURCE_DIR}/native/matmul/kernels/${file}.cpp" ${ARGN})
  set_property(GLOBAL APPEND_STRING PROPERTY matmul_files " F(${set}, ${name}, (${condition}))")
endfunction()

function(add_instruction_set name)
  add_kernels(kernels_${name} ${name} "${kernel_sources}" ${ARGN})
  if(NOT XRT_KERNELS_FROM)
    target_precompile_headers(kernels_${name} PRIVATE native/kernels/simd.h)
  endif()
  add_matmul_kernels(${name} floats floats true ${ARGN})
  add_matmul_kernels(${name} integers integers true ${ARGN})
endfunction()

if(XRT_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(baseline -march=x86-64-v2)
  add_instruction_set(avx2 -march=x86-64-v3)
  add_instruction_set(avx512 -march=x86-64-v4)
  # xsimd's own choice for AVX-VNNI has no fused multiply-add.
  add_matmul_kernels(avx2 vnni integers "has_avx_vnni()" -march=x86-64-v3 -mavxvnni "-DXSIMD_DEFAULT_ARCH=fma3<avx2>")
  add_matmul_kernels(avx512 vnni integers "has_avx512_vnni()" -march=x86-64-v4 -mavx512vnni)
  add_matmul_kernels(avx512 bf16 bfloat16 "has_avx512_bf16()" -march=x86-64-v4 -mavx512bf16)
  # The two extra accumulators of accumulators.h. Only GCC can set registers aside, and any call to a library would overwrite them.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT XRT_SANITIZE)
    set(accumulators -DXRT_ACCUMULATORS -fno-lto)
    foreach(number RANGE 16 31)
      list(APPEND accumulators -ffixed-xmm${number})
    endforeach()
    set_source_files_properties(native/kernels/elementwise/light_ops.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
      "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,kernels_avx512>:${accumulators}>")
  endif()
elseif(XRT_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(baseline)
  add_matmul_kernels(baseline dot integers "has_dot_product()" -march=armv8.2-a+dotprod)
else()
  message(FATAL_ERROR "xruntime runs on x86-64 and 64-bit Arm, not ${XRT_PROCESSOR}")
endif()

get_property(matmul_files GLOBAL PROPERTY matmul_files)
file(CONFIGURE OUTPUT generated/matmul_files.h CONTENT "#define XRT_MATMUL_FILES(F)${matmul_files}\n")

install(TARGETS _native DESTINATION xruntime)
