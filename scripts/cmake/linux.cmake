# Libraries and flags for Linux.
if(FLIGHTREC_STATIC)
  include(scripts/cmake/linux_static.cmake)
else()
  include(scripts/cmake/linux_shared.cmake)
endif()
target_compile_definitions(flightrec_libraries INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64)

# The agent is privileged and parses what other processes send.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fstack-protector-strong -fvisibility=hidden)
add_link_options(-Wl,--as-needed -Wl,-z,relro,-z,now)

# An event passes through many small functions in separate files; inlining them saves a tenth of a handler's cost.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  # GCC clears and copies a small struct with `rep`, which takes longer to start than an event takes to decode.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_link_options(-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign
                     -mmemcpy-strategy=vector_loop:256:noalign,libcall:-1:noalign)
  endif()
endif()
