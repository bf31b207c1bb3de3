# nncc_library(<folder> [USES <libraries>...]) builds the C files under the current folder as nncc_<folder>.
#
# Sources include by path, as in "ir/type.h". A library's include folder holds only a link to its own sources, so
# including a header of a library that it does not use fails to build.
function(nncc_library folder)
  cmake_parse_arguments(ARG "" "" "USES;EXCLUDE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  list(REMOVE_ITEM sources "" ${ARG_EXCLUDE})
  set(headers ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${folder} SYMBOLIC)
  add_library(nncc_${folder} STATIC ${sources})
  target_include_directories(nncc_${folder} PUBLIC $<BUILD_INTERFACE:${headers}>)
  target_link_libraries(nncc_${folder} PUBLIC ${ARG_USES})
endfunction()
