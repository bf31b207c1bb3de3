# nncc inside another project, as with FetchContent or add_subdirectory.
#
# The compiler is a separate build, for the machine that runs it, so that the outer project's toolchain and flags do
# not reach it. Only the thread pool is built as a part of the outer project.
include(ExternalProject)
include(${CMAKE_CURRENT_LIST_DIR}/AddModel.cmake)

set(NNCC_HOST_CMAKE_ARGS "" CACHE STRING "Options for the build of nncc itself, such as -DCMAKE_C_COMPILER=clang")

set(host ${PROJECT_BINARY_DIR}/host)
set(configure ${CMAKE_COMMAND})
if(CMAKE_CROSSCOMPILING)
  # A cross SDK sets these in the environment.
  set(variables CC CFLAGS CPPFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE PKG_CONFIG_LIBDIR PKG_CONFIG_PATH PKG_CONFIG_SYSROOT_DIR)
  list(TRANSFORM variables PREPEND --unset=)
  set(configure ${CMAKE_COMMAND} -E env ${variables} ${CMAKE_COMMAND})
endif()
string(REPLACE " Multi-Config" "" generator ${CMAKE_GENERATOR})
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
ExternalProject_Add(
  nncc_compiler
  SOURCE_DIR ${PROJECT_SOURCE_DIR}
  BINARY_DIR ${host}
  CONFIGURE_COMMAND ${configure} -S ${PROJECT_SOURCE_DIR} -B ${host} -G ${generator}
                    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DNNCC_TESTS=OFF ${NNCC_HOST_CMAKE_ARGS}
  BUILD_COMMAND ${CMAKE_COMMAND} --build ${host} --target nncc --parallel ${cores}
  BUILD_ALWAYS ON
  BUILD_BYPRODUCTS ${host}/bin/nncc
  INSTALL_COMMAND ""
  EXCLUDE_FROM_ALL ON)

add_executable(nncc::nncc IMPORTED GLOBAL)
set_target_properties(nncc::nncc PROPERTIES IMPORTED_LOCATION ${host}/bin/nncc)
add_dependencies(nncc::nncc nncc_compiler)
_nncc_runtime_from_source(${PROJECT_SOURCE_DIR}/runtime/pool.c ${PROJECT_SOURCE_DIR}/runtime)
