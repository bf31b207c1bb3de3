pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

nncc_library(tools EXCLUDE nncc.c nncc_run.c nncc_test.c
             USES nncc_frontend nncc_passes nncc_backend PkgConfig::CJSON ${CMAKE_DL_LIBS})
nncc_embed(nncc_tools nncc_pool_source ${PROJECT_SOURCE_DIR}/runtime/pool.c)

foreach(program nncc nncc-run nncc-test)
  string(REPLACE "-" "_" source ${program})
  add_executable(${program} ${source}.c)
  target_link_libraries(${program} PRIVATE nncc_tools)
endforeach()
