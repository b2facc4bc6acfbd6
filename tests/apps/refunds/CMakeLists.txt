# Built without the sanitizers, which would catch its fault first.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-O0" LINK_OPTIONS "")
add_executable(refunds refunds.c)
target_compile_definitions(refunds PRIVATE _GNU_SOURCE)
set_target_properties(refunds PROPERTIES C_EXTENSIONS ON INTERPROCEDURAL_OPTIMIZATION OFF)
target_link_libraries(refunds PRIVATE Threads::Threads)
