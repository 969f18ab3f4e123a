# By itself, this builds the examples against an installed tickwire.
cmake_minimum_required(VERSION 3.21)
project(tickwire_examples LANGUAGES C CXX)
if(NOT TARGET tickwire::static)
  find_package(tickwire 0.1 REQUIRED)
endif()

add_executable(runners runners.c)
target_link_libraries(runners tickwire::static)

add_executable(arena_client arena_client.c)
target_link_libraries(arena_client tickwire::static)

add_executable(lockstep lockstep.cpp)
target_compile_features(lockstep PRIVATE cxx_std_20)
target_link_libraries(lockstep tickwire::shared)
tickwire_copy_dll(lockstep)
