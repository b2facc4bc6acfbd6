# Libraries for the static Linux program. All come from the root that scripts/build-static-libraries makes.
set(foreign_folders "windows|etw|loaded")
set(library_licences ${CMAKE_SYSROOT}/licences/*)

add_library(flightrec_libraries INTERFACE)
target_include_directories(flightrec_libraries SYSTEM INTERFACE ${CMAKE_SYSROOT}/usr/include/lua5.4)
target_link_libraries(flightrec_libraries INTERFACE lua5.4 inih uv_a jansson expat xxhash zip utf8proc elf
  unwind-${CMAKE_SYSTEM_PROCESSOR} unwind iberty curl nats ssl crypto lzma z zstd m)
target_compile_definitions(flightrec_libraries INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-fstack-protector-strong -fvisibility=hidden)
add_link_options(-s -Wl,--gc-sections -Wl,-z,relro,-z,now)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
