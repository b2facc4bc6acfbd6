# Built without the sanitizers, whose own threads and system calls would show in its traces.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-O2" LINK_OPTIONS "")
add_executable(workload workload.c)
target_compile_definitions(workload PRIVATE _GNU_SOURCE)
set_target_properties(workload PROPERTIES C_EXTENSIONS ON)
target_link_libraries(workload PRIVATE Threads::Threads)
