# A project of its own that uses lamina. Copy this folder to start yours.
cmake_minimum_required(VERSION 3.28)
project(consumer LANGUAGES CXX)

set(LAMINA_GIT_URL "" CACHE STRING "Build lamina from this repository, instead of finding it")

if(LAMINA_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(lamina
    GIT_REPOSITORY ${LAMINA_GIT_URL}
    GIT_TAG HEAD # in your own project, name a commit
    EXCLUDE_FROM_ALL SYSTEM)
  FetchContent_MakeAvailable(lamina)
else()
  find_package(lamina 0.3 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE lamina::lamina)
