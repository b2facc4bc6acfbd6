# Libraries for the ordinary Linux build. All come from the system's packages.
set(foreign_folders "windows|etw|linked")

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(system REQUIRED IMPORTED_TARGET
  lua5.4 inih libuv jansson expat libxxhash libzip zlib libzstd libutf8proc libelf libunwind-generic)
find_library(iberty iberty REQUIRED) # It has no pkg-config file.

add_library(flightrec_libraries INTERFACE)
target_link_libraries(flightrec_libraries INTERFACE PkgConfig::system ${iberty} Threads::Threads m)

# Only the network process opens these, by name (agent/network/libraries.h).
pkg_check_modules(curl REQUIRED libcurl>=7.86)
pkg_check_modules(nats REQUIRED libnats>=3.4)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" nats_abi ${nats_VERSION})
target_include_directories(flightrec_libraries SYSTEM INTERFACE ${curl_INCLUDE_DIRS} ${nats_INCLUDE_DIRS})
target_link_libraries(flightrec_libraries INTERFACE ${CMAKE_DL_LIBS})
set_source_files_properties(agent/network/loaded/libraries.c PROPERTIES COMPILE_DEFINITIONS
  "CURL_LIBRARY_FILE=\"libcurl.so.4\";NATS_LIBRARY_FILE=\"libnats.so.${nats_abi}\"")
