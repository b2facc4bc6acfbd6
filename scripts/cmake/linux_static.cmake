# Libraries for the static Linux program. All come from the root that scripts/build-static-libraries makes.
set(foreign_folders "windows|etw|loaded")
file(GLOB library_licences ${CMAKE_SYSROOT}/licences/*)

add_library(flightrec_libraries INTERFACE)
target_include_directories(flightrec_libraries SYSTEM INTERFACE ${CMAKE_SYSROOT}/usr/include/lua5.4)
target_link_libraries(flightrec_libraries INTERFACE lua5.4 inih uv_a jansson expat xxhash zip utf8proc elf
  unwind iberty curl nats ssl crypto z zstd m)
add_link_options(-s -Wl,--gc-sections)
