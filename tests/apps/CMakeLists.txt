# Native programs for the tests to trace. The .NET ones are built by the tests that use them.
if(NOT WIN32)
  add_subdirectory(burner)
  add_subdirectory(record_trace)
  add_subdirectory(refunds)
  add_subdirectory(victim)
  add_subdirectory(workload)
endif()
