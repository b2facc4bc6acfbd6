# Libraries and flags for Windows, with mingw-w64. The libraries are static, and come from vcpkg for a native build
# or from scripts/build-windows-libraries for a cross build. Both lay them out as PREFIX/include and PREFIX/lib.
set(foreign_folders "linux|tracefs|eventpipe|perf|loaded")

if(NOT MINGW)
  message(FATAL_ERROR "flightrec is built with mingw-w64 on Windows: see docs/etw.md")
endif()

# Defines the imported target NAME for the first of the archives that exists.
function(flightrec_import name header)
  find_path(${name}_headers ${header} REQUIRED)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  find_library(${name}_archive NAMES ${ARGN} REQUIRED)
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_archive} INTERFACE_INCLUDE_DIRECTORIES ${${name}_headers})
endfunction()

flightrec_import(lua lua.h lua)
file(STRINGS ${lua_headers}/lua.h is_lua_5_4 REGEX "define[ \t]+LUA_VERSION_NUM[ \t]+504")
if(NOT is_lua_5_4)
  message(FATAL_ERROR "${lua_headers} is not Lua 5.4: use the release of vcpkg that docs/etw.md names")
endif()
flightrec_import(inih ini.h inih)
flightrec_import(uv uv.h uv libuv uv_a)
flightrec_import(jansson jansson.h jansson)
flightrec_import(expat expat.h expat)
flightrec_import(xxhash xxhash.h xxhash)
flightrec_import(utf8proc utf8proc.h utf8proc utf8proc_static)
flightrec_import(zip zip.h zip)
flightrec_import(zlib zlib.h z zlib zs)
flightrec_import(zstd zstd.h zstd zstd_static)
flightrec_import(curl curl/curl.h curl)
flightrec_import(nats nats/nats.h nats nats_static)
flightrec_import(ssl openssl/ssl.h ssl)
flightrec_import(crypto openssl/crypto.h crypto)
if(FLIGHTREC_TESTS)
  flightrec_import(cmocka cmocka.h cmocka cmocka-static)
endif()

# The libraries are inside the program, so their licences go with it.
file(GLOB notices ${lua_headers}/../share/*/copyright)
foreach(notice IN LISTS notices)
  cmake_path(GET notice PARENT_PATH library)
  cmake_path(GET library FILENAME library)
  configure_file(${notice} licences/${library}.txt COPYONLY)
  list(APPEND library_licences ${PROJECT_BINARY_DIR}/licences/${library}.txt)
endforeach()

add_library(flightrec_libraries INTERFACE)
target_link_libraries(flightrec_libraries INTERFACE lua inih uv jansson expat xxhash utf8proc zip zlib zstd
  curl nats ssl crypto
  advapi32 bcrypt crypt32 dbghelp iphlpapi ntdll ole32 pdh psapi secur32 shell32 tdh user32 userenv uuid wevtapi ws2_32)
target_compile_definitions(flightrec_libraries INTERFACE
  _WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN UNICODE _UNICODE _FILE_OFFSET_BITS=64 __USE_MINGW_ANSI_STDIO=1
  _POSIX_THREAD_SAFE_FUNCTIONS timegm=_mkgmtime CURL_STATICLIB UTF8PROC_STATIC XML_STATIC ZIP_STATIC)

# mingw-w64's isfinite and isnan narrow their argument in a branch that is never taken.
add_compile_options(-Wno-float-conversion)

# The agent is privileged and parses what other processes send. Its stack is as large as on Linux.
add_compile_options(-fstack-protector-strong)
add_link_options(-static -fstack-protector-strong -Wl,--dynamicbase,--nxcompat,--high-entropy-va,--stack,8388608)
