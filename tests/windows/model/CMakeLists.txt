# The model's end of the table of ETW calls. Only test programs link it.
add_library(etw_model STATIC client.c event_log.c wire.c)
target_link_libraries(etw_model PUBLIC flightrec_core ws2_32)

add_executable(dotnet-on-model dotnet_host.c)
target_link_libraries(dotnet-on-model PRIVATE etw_model)
add_executable(protect-keys protect_keys.c)
set_target_properties(dotnet-on-model protect-keys PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
