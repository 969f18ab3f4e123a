# Defines tickwire::static and tickwire::shared, given tickwire_include_dir, _library_dir and _runtime_dir.
set(tickwire_static "${tickwire_library_dir}/${CMAKE_STATIC_LIBRARY_PREFIX}tickwire_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
if(WIN32)
  set(tickwire_shared "${tickwire_runtime_dir}/tickwire_c.dll")
  set(tickwire_system_libraries ws2_32 iphlpapi userenv bcrypt advapi32 ntdll)
  if(MSVC)
    set(tickwire_import "${tickwire_library_dir}/tickwire_c.dll.lib")
  else()
    set(tickwire_import "${tickwire_library_dir}/libtickwire_c.dll.a")
  endif()
else()
  set(tickwire_shared "${tickwire_library_dir}/libtickwire_c${CMAKE_SHARED_LIBRARY_SUFFIX}")
  find_package(Threads REQUIRED)
  set(tickwire_system_libraries ${CMAKE_THREAD_LIBS_INIT} m ${CMAKE_DL_LIBS})
endif()

if(NOT TARGET tickwire::static)
  add_library(tickwire::static STATIC IMPORTED GLOBAL)
  set_target_properties(tickwire::static PROPERTIES
    IMPORTED_LOCATION "${tickwire_static}"
    INTERFACE_INCLUDE_DIRECTORIES "${tickwire_include_dir}"
    INTERFACE_LINK_LIBRARIES "${tickwire_system_libraries}")
  add_library(tickwire::shared SHARED IMPORTED GLOBAL)
  set_target_properties(tickwire::shared PROPERTIES
    IMPORTED_LOCATION "${tickwire_shared}"
    IMPORTED_IMPLIB "${tickwire_import}"
    INTERFACE_INCLUDE_DIRECTORIES "${tickwire_include_dir}")
endif()

# Windows looks for a DLL beside the program. Elsewhere, CMake tells the program where the library is.
function(tickwire_copy_dll program)
  if(WIN32)
    add_custom_command(TARGET ${program} POST_BUILD VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy_if_different "$<TARGET_FILE:tickwire::shared>" "$<TARGET_FILE_DIR:${program}>")
  endif()
endfunction()
