cmake_minimum_required(VERSION 3.21)
project(nncc VERSION 0.1.0 DESCRIPTION "An ahead-of-time neural network compiler" LANGUAGES C)

# Inside another project, as with FetchContent, the compiler is built apart: for this machine, with its own flags.
if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/Subproject.cmake)
  return()
endif()

# A build by pip has no use for the tests.
if(NOT SKBUILD)
  set(standalone ON)
endif()
option(NNCC_TESTS "Offer the unit-tests and fuzzers targets" ${standalone})
option(NNCC_WERROR "Treat warnings as errors" OFF)
option(NNCC_COVERAGE "Count the lines that run, for gcov" OFF)
set(NNCC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Checked)
endif()
# The default: optimised, with assertions.
set(CMAKE_C_FLAGS_CHECKED "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE NNCC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers $<$<BOOL:${NNCC_WERROR}>:-Werror>)
if(NNCC_SANITIZE)
  add_compile_definitions(NNCC_SANITIZE)
  add_compile_options(-fsanitize=${NNCC_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${NNCC_SANITIZE})
endif()
if(NNCC_COVERAGE)
  # The tests link the runtime into programs that stand for a user's, which have no gcov.
  add_compile_options($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,nncc_runtime>>:--coverage>)
  add_link_options(--coverage)
endif()

# The default linker spends most of a second on LLVM's symbols, for each of the many test programs.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold NNCC_HAVE_GOLD)
if(NNCC_HAVE_GOLD AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_link_options(-fuse-ld=gold)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
include(cmake/Library.cmake)
include(cmake/Embed.cmake)

add_subdirectory(ir)
add_subdirectory(runtime)
add_subdirectory(frontend)
add_subdirectory(passes)
add_subdirectory(backend)
add_subdirectory(tools)
include(cmake/Install.cmake OPTIONAL)

if(NNCC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
