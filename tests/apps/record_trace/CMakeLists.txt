# Built without the sanitizers, since it loads a library that is not ours.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-O2" LINK_OPTIONS "")
add_executable(record_trace record_trace.c)
target_link_libraries(record_trace PRIVATE ${CMAKE_DL_LIBS})
