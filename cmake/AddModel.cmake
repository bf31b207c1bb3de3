# nncc_add_model(<name> MODEL <file> [OPTIONS <flag>...])
#
# Makes the static library <name>, with <name>.h on its include path. It is rebuilt when the model or its external data
# changes, and follows the toolchain unless the options give a -target. With -weights=separate, the target's property
# NNCC_WEIGHTS is the path of the weights file.
include_guard(GLOBAL)
cmake_policy(VERSION 3.21)
include(${CMAKE_CURRENT_LIST_DIR}/Toolchain.cmake)

# Defines nncc::rt from its source, so that it is built for the project's own target.
function(_nncc_runtime_from_source source headers)
  add_library(nncc_rt STATIC EXCLUDE_FROM_ALL ${source})
  add_library(nncc::rt ALIAS nncc_rt)
  set_target_properties(nncc_rt PROPERTIES C_STANDARD 11 LINKER_LANGUAGE C POSITION_INDEPENDENT_CODE ON)
  target_include_directories(nncc_rt PUBLIC ${headers})
  if(NOT WIN32)
    target_link_libraries(nncc_rt INTERFACE -pthread)
  endif()
endfunction()

function(nncc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL" "OPTIONS")
  if(NOT ARG_MODEL OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: nncc_add_model(<name> MODEL <file> [OPTIONS <flag>...])")
  endif()
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE)
  # One spelling to search: -flag value and --flag=value both become " -flag value ".
  string(REGEX REPLACE "[;=]" " " given " ${ARG_OPTIONS} ")
  string(REPLACE " --" " -" given "${given}")

  set(language C)
  if(NOT CMAKE_C_COMPILER_LOADED)
    set(language CXX)
  endif()
  set(flags "")
  set(is_gnu FALSE)
  if(CMAKE_${language}_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
    set(is_gnu TRUE)
  endif()
  if(given MATCHES " -iso-c " OR NOT (is_gnu OR given MATCHES " -emit-c "))
    set(flags -emit-c -iso-c)
  elseif(NOT given MATCHES " -target ")
    _nncc_toolchain_flags(${language} "${given}" flags)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.nncc)
  set(code ${folder}/${name}.c)
  if(NOT "${given};${flags}" MATCHES "[ ;]-emit-c[ ;]")
    list(APPEND flags -emit-obj)
    set(code ${folder}/${name}.o)
  elseif(NOT language STREQUAL C)
    message(FATAL_ERROR "nncc_add_model(${name}) emits C: add C to the languages of your project()")
  endif()
  set(weights "")
  if(given MATCHES " -weights separate ")
    set(weights ${folder}/${name}.weights)
  endif()

  get_target_property(compiler nncc::nncc IMPORTED_LOCATION)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${code} ${folder}/${name}.h ${weights}
    COMMAND ${compiler} ${flags} -name ${name} ${ARG_OPTIONS} -o ${code} -depfile ${folder}/${name}.d ${ARG_MODEL}
    DEPENDS ${ARG_MODEL} ${compiler}
    DEPFILE ${folder}/${name}.d
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${name} STATIC ${code} ${folder}/${name}.h)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language} NNCC_WEIGHTS "${weights}")
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${folder}>)
  if(code MATCHES "\\.c$")
    target_compile_features(${name} PRIVATE c_std_99)
    if(flags MATCHES "-target=i386")
      target_compile_options(${name} PRIVATE -msse2 -mfpmath=sse)
    endif()
  endif()
  if(TARGET nncc_compiler)
    add_dependencies(${name} nncc_compiler)
  endif()
  if(is_gnu AND NOT WIN32 AND NOT flags MATCHES "=wasm32")
    target_link_libraries(${name} INTERFACE m)
  endif()
  if(given MATCHES " -threads " AND (UNIX OR MINGW))
    target_link_libraries(${name} INTERFACE nncc::rt)
  endif()
endfunction()
