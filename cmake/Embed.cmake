# nncc_embed(<target> <symbol> <file>) gives the target `const char <symbol>[]`: the file's bytes and a zero.
function(nncc_embed target symbol file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "const char @symbol@[] = {@bytes@0};\n" @ONLY)
  target_sources(${target} PRIVATE ${source})
endfunction()
