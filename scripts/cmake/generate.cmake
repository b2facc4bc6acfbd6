# C sources that are made from the tree at configure time.

# Embeds the files that match the globs as `const struct embedded_file TABLE[]` (agent/base/embedded.h).
function(flightrec_embed target table)
  file(GLOB paths CONFIGURE_DEPENDS ${ARGN})
  list(SORT paths)
  set(arrays "")
  set(entries "")
  foreach(path IN LISTS paths)
    get_filename_component(name ${path} NAME)
    string(MAKE_C_IDENTIFIER "file_${name}" symbol)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND arrays "static const unsigned char ${symbol}[] = {${bytes}0};\n")
    string(APPEND entries "    {\"${name}\", (const char *)${symbol}, sizeof ${symbol} - 1},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(output ${PROJECT_BINARY_DIR}/generated/${table}.c)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT
    "#include \"base/embedded.h\"\n@arrays@const struct embedded_file @table@[] = {\n@entries@    {0},\n};\n")
  target_sources(${target} PRIVATE ${output})
endfunction()

# Makes the table `subcommands` (agent/cli/subcommand.h) from the files in the folder and its platform's subfolder.
function(flightrec_list_subcommands target folder)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.c)
  list(FILTER paths EXCLUDE REGEX "/(${foreign_folders})/")
  set(declarations "")
  set(entries "")
  foreach(path IN LISTS paths)
    get_filename_component(name ${path} NAME_WE)
    string(APPEND declarations "extern const struct subcommand ${name}_command;\n")
    string(APPEND entries "    &${name}_command,\n")
  endforeach()
  set(output ${PROJECT_BINARY_DIR}/generated/subcommands.c)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT
    "#include \"cli/subcommand.h\"\n@declarations@const struct subcommand *const subcommands[] = {\n@entries@    0,\n};\n")
  target_sources(${target} PRIVATE ${output})
endfunction()
