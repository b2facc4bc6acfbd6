# The model's end of the table of ETW calls. Only test programs link it.
add_library(etw_model STATIC client.c wire.c)
target_link_libraries(etw_model PUBLIC flightrec_core ws2_32)
