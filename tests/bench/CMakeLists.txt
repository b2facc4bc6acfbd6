# The workload and the baselines of scripts/bench.
if(NOT WIN32)
  foreach(name load bare_drain bare_lua)
    add_executable(bench_${name} ${name}.c)
    target_link_libraries(bench_${name} PRIVATE flightrec_libraries)
  endforeach()
endif()
