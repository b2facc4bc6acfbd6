# The whole agent, with the model of ETW in place of Windows' own. It is for tests only and is never installed.
if(WIN32)
  add_subdirectory(model)
  add_executable(flightrec-model ${PROJECT_SOURCE_DIR}/agent/cli/main.c)
  target_link_libraries(flightrec-model PRIVATE -Wl,--undefined=etw_api etw_model flightrec_core)
  set_target_properties(flightrec-model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
