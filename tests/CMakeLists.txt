if(FLIGHTREC_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

add_subdirectory(unit)
# Folders with programs of their own: applications to trace, the ETW model, benchmarks.
file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "^(unit|fuzz)/")
foreach(list_file IN LISTS lists)
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

if(NOT WIN32)
  # Compiled only, so that the warnings and the linter reach them without clang.
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/fuzz_*.c)
  add_library(fuzz_objects OBJECT ${fuzz_sources})
  target_link_libraries(fuzz_objects PRIVATE flightrec_core)

  file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
  foreach(suite IN LISTS suites)
    string(REGEX REPLACE "test_|\\.py$" "" name ${suite})
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run-pytest ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT FLIGHTREC_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
endif()
