# The tests that are written in C. They are built only when asked for, as the targets unit-tests and fuzzers.
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
  message(STATUS "There is no cmocka (libcmocka-dev), so there are no unit tests")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Each unit/test_*.c is a program. The other files of unit/ are their helpers.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS unit/*.c)
list(REMOVE_ITEM helpers "" ${programs})
add_library(unit-helpers STATIC EXCLUDE_FROM_ALL ${helpers})
target_link_libraries(unit-helpers PUBLIC nncc_tools PkgConfig::CMOCKA)
target_compile_options(unit-helpers INTERFACE -Wno-unused-parameter) # every test takes a state

add_custom_target(unit-tests)
foreach(source ${programs})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE unit-helpers)
  add_dependencies(unit-tests ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_executable(guarded-run EXCLUDE_FROM_ALL random/guarded_run.c)
target_link_libraries(guarded-run PRIVATE nncc_tools)
add_dependencies(unit-tests guarded-run)

# Each fuzz/fuzz_*.c is a libFuzzer target, which links only with clang and NNCC_SANITIZE=fuzzer-no-link,...
file(GLOB targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
add_library(fuzz-helpers OBJECT EXCLUDE_FROM_ALL fuzz/fuzz.c fuzz/model.c)
target_link_libraries(fuzz-helpers PUBLIC nncc_tools)
add_custom_target(fuzzers)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE fuzz-helpers)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
