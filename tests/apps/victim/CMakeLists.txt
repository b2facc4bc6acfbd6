# Built without the sanitizers, whose own threads and system calls would show in its traces.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-O2" LINK_OPTIONS "")
add_executable(victim victim.c)
target_compile_definitions(victim PRIVATE _GNU_SOURCE)
set_target_properties(victim PROPERTIES C_EXTENSIONS ON)
target_link_libraries(victim PRIVATE Threads::Threads)
