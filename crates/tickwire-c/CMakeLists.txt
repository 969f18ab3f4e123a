# Builds tickwire with Cargo. Use it with add_subdirectory, or install it for find_package and pkg-config.
cmake_minimum_required(VERSION 3.21)
project(tickwire VERSION 0.1.0 LANGUAGES C)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(cmake/rust-target.cmake)

set(TICKWIRE_PROFILE release CACHE STRING "Cargo's profile")
set(TICKWIRE_CARGO_ARGS --package tickwire-c CACHE STRING "What Cargo builds, and any other flags for it")
set(TICKWIRE_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
set(TICKWIRE_RUST_TARGET "" CACHE STRING "Rust's name for the target. If empty, it follows CMake's toolchain")
option(TICKWIRE_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})

# A toolchain file may limit searches to the target's folders.
find_program(CARGO cargo REQUIRED NO_CMAKE_FIND_ROOT_PATH)
execute_process(COMMAND "${CARGO}" -vV OUTPUT_VARIABLE about_cargo COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*host: ([^\r\n]+).*" "\\1" rust_host "${about_cargo}")
set(rust_target "${TICKWIRE_RUST_TARGET}")
if(NOT rust_target)
  tickwire_rust_target(rust_target)
endif()
if(NOT rust_target AND CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Set TICKWIRE_RUST_TARGET to Rust's name for ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

string(REGEX REPLACE "^dev$" debug profile_dir "${TICKWIRE_PROFILE}")
set(cross_flags "")
if(CMAKE_CROSSCOMPILING OR (rust_target AND NOT rust_target STREQUAL rust_host))
  message(STATUS "tickwire is built for ${rust_target}")
  tickwire_cross_flags(cross_flags "${rust_target}")
  string(PREPEND profile_dir "${rust_target}/")
endif()
set(tickwire_include_dir "${PROJECT_SOURCE_DIR}/include")
set(tickwire_library_dir "${TICKWIRE_TARGET_DIR}/${profile_dir}")
set(tickwire_runtime_dir "${tickwire_library_dir}")
include(cmake/targets.cmake)

add_custom_target(tickwire_cargo ALL
  COMMAND "${CARGO}" build ${TICKWIRE_CARGO_ARGS} ${cross_flags}
    --profile "${TICKWIRE_PROFILE}" --target-dir "${TICKWIRE_TARGET_DIR}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  BYPRODUCTS "${tickwire_static}" "${tickwire_shared}" ${tickwire_import}
  USES_TERMINAL VERBATIM)
add_dependencies(tickwire::static tickwire_cargo)
add_dependencies(tickwire::shared tickwire_cargo)

# Both files find the library from where they lie, so an installation can be moved.
set(cmake_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tickwire")
configure_package_config_file(cmake/tickwire-config.cmake.in tickwire-config.cmake INSTALL_DESTINATION "${cmake_dir}"
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(tickwire-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM tickwire_system_libraries PREPEND -l REGEX "^[^-]" OUTPUT_VARIABLE system_flags)
list(JOIN system_flags " " system_flags)
# A program finds the shared library where it is installed. Windows has no such setting.
set(rpath_flag "")
if(NOT WIN32)
  set(rpath_flag "-Wl,-rpath,\${libdir}")
endif()
configure_file(cmake/tickwire.pc.in tickwire.pc @ONLY)

install(FILES include/tickwire.h TYPE INCLUDE)
install(FILES "${tickwire_static}" ${tickwire_import} TYPE LIB)
if(WIN32)
  install(PROGRAMS "${tickwire_shared}" TYPE BIN)
else()
  install(PROGRAMS "${tickwire_shared}" TYPE LIB)
endif()
install(FILES "${PROJECT_BINARY_DIR}/tickwire.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES cmake/targets.cmake "${PROJECT_BINARY_DIR}/tickwire-config.cmake"
  "${PROJECT_BINARY_DIR}/tickwire-config-version.cmake" DESTINATION "${cmake_dir}")

if(TICKWIRE_EXAMPLES)
  add_subdirectory(examples)
endif()
