# Tools for the tests of crashes and failing disks.
if(WIN32)
  return()
endif()

add_library(fail_io MODULE fail_io.c)
add_executable(numbered_calls numbered_calls.c)
foreach(tool fail_io numbered_calls)
  target_compile_definitions(${tool} PRIVATE _GNU_SOURCE)
  target_compile_options(${tool} PRIVATE -fno-sanitize=all -fvisibility=default)
  target_link_options(${tool} PRIVATE -fno-sanitize=all)
endforeach()
