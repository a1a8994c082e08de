cmake_minimum_required(VERSION 3.28)
project(lamina VERSION 0.3.0 LANGUAGES C CXX
  DESCRIPTION "Converts ONNX models exactly to the layers of SAS Viya's deepLearn")

option(LAMINA_BUILD_TESTS "Build the tests and samples" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_INSTALL "Install the command, libraries and headers" ${PROJECT_IS_TOP_LEVEL})
option(LAMINA_WERROR "Treat compiler warnings as errors" OFF)
option(LAMINA_PRECOMPILE "Precompile the headers that most files use" OFF)
option(LAMINA_UNITY "Compile the files of each folder as one" ON)
option(LAMINA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(LAMINA_FUZZ "Build the libFuzzer programs alone, with both sanitizers; needs Clang" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF) # its flags break clang-tidy
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# A package below asks for this midway. Unset here, a second configuration would recompile all.
set(THREADS_PREFER_PTHREAD_FLAG ON)
foreach(package ONNX Eigen3 nlohmann_json CLI11 fmt)
  find_package(${package} CONFIG REQUIRED)
endforeach()
find_package(HDF5 CONFIG REQUIRED COMPONENTS C CXX shared)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(ORT_INCLUDE onnxruntime_cxx_api.h REQUIRED PATH_SUFFIXES onnxruntime/core/session)

if(PROJECT_IS_TOP_LEVEL)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
    $<$<BOOL:${LAMINA_WERROR}>:-Werror>)
endif()

if(LAMINA_SANITIZE OR LAMINA_FUZZ)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow
    $<$<BOOL:${LAMINA_FUZZ}>:-fsanitize=fuzzer>)
  add_compile_options(${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
endif()

# Parsing these, and the further headers given, is up to half of a file's compilation.
function(lamina_precompile target)
  if(LAMINA_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <filesystem> <functional> <map>
      <memory> <numeric> <optional> <ranges> <set> <span> <string> <unordered_map> <unordered_set>
      <variant> <vector> <fmt/format.h> <fmt/ranges.h> ${ARGN})
  endif()
endfunction()

# The files of a folder share their headers and templates, which are most of the work. CMake
# leaves out a file that has options of its own.
function(lamina_unite target)
  if(LAMINA_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    # g++ takes an included file for a header, whose private types another file might see.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
      set_property(TARGET ${target} PROPERTY UNITY_BUILD_CODE_BEFORE_INCLUDE
        [[#pragma GCC diagnostic ignored "-Wsubobject-linkage"]])
    endif()
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
      cmake_path(GET folder PARENT_PATH folder)
      string(REGEX MATCH "_test[.]cpp$" kind ${source})
      string(MAKE_C_IDENTIFIER ${folder}${kind} group)
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    endforeach()
  endif()
endfunction()

# For hot loops, which -O2 would not vectorise. A precompiled header may not suit their files.
function(lamina_vectorise)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# One folder is one library: its public headers are under include/, the rest are private.
function(lamina_component name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/sdk/cli/")
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_include_directories(lamina_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(lamina_${name} PRIVATE fmt::fmt)
  lamina_precompile(lamina_${name})
  lamina_unite(lamina_${name})
  # base/processor.hpp leads to these only on a processor that can run them.
  list(FILTER sources INCLUDE REGEX "_avx2[.]cpp$")
  if(sources AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(${sources} PROPERTIES
      COMPILE_OPTIONS "-mavx2;-mfma" SKIP_PRECOMPILE_HEADERS ON)
  endif()
  set_property(GLOBAL APPEND PROPERTY LAMINA_COMPONENTS ${name})
endfunction()

add_subdirectory(base)
add_subdirectory(weights)
if(sanitizers)
  target_sources(lamina_weights INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/tests/fuzz/sanitizer_options.cpp>)
endif()
if(LAMINA_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()
add_subdirectory(layers)
add_subdirectory(converters)
add_subdirectory(sdk)

if(LAMINA_INSTALL)
  add_subdirectory(packaging)
endif()

if(LAMINA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(samples)
  add_subdirectory(tests)
endif()
