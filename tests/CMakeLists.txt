find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

# Tests spend their time in the libraries, so optimising them would only slow the build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support
  PUBLIC GTest::gtest_main GTest::gmock rapidcheck_gtest fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE lamina_converters ONNX::onnx protobuf::libprotobuf)
lamina_unite(test_support)

# One executable for each folder, linked to no more than the library that it tests. Each file of
# tests has a namespace of its name: helpers convert so freely that they could take another's calls.
function(lamina_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${folder}_tests PRIVATE
    GTest::gtest_main GTest::gmock rapidcheck_gtest fmt::fmt nlohmann_json::nlohmann_json ${ARGN})
  lamina_unite(${folder}_tests)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES ENVIRONMENT LAMINA_CHECK_PASSES=1)
endfunction()

lamina_tests(base lamina_base)
lamina_tests(weights lamina_weights hdf5_cpp-shared hdf5-shared)
lamina_tests(layers lamina_layers)
lamina_tests(converters test_support lamina_converters ONNX::onnx protobuf::libprotobuf)
lamina_precompile(converters_tests <gmock/gmock.h>)
lamina_tests(sdk test_support lamina_sdk ONNX::onnx protobuf::libprotobuf)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_subdirectory(fuzz)
set(command_environment LAMINA=$<TARGET_FILE:lamina> LAMINA_CHECK_PASSES=1)
add_test(NAME cli COMMAND Python3::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/cli)
set_tests_properties(cli PROPERTIES ENVIRONMENT "${command_environment}")
add_test(NAME python COMMAND Python3::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/python)
set_tests_properties(python PROPERTIES ENVIRONMENT "${command_environment}")
add_test(NAME ci COMMAND Python3::Interpreter -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR}/ci)
