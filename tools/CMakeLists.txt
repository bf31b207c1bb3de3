pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

nncc_library(tools EXCLUDE nncc.c nncc_run.c nncc_test.c
             USES nncc_frontend nncc_passes nncc_backend PkgConfig::CJSON ${CMAKE_DL_LIBS})
nncc_embed(nncc_tools nncc_pool_source ${PROJECT_SOURCE_DIR}/runtime/pool.c)
nncc_embed(nncc_tools report_page_html ${CMAKE_CURRENT_SOURCE_DIR}/report/page.html)
nncc_embed(nncc_tools report_layout_js ${CMAKE_CURRENT_SOURCE_DIR}/report/layout.js)
nncc_embed(nncc_tools report_page_js ${CMAKE_CURRENT_SOURCE_DIR}/report/page.js)

foreach(program nncc nncc-run nncc-test)
  string(REPLACE "-" "_" source ${program})
  add_executable(${program} ${source}.c)
  target_link_libraries(${program} PRIVATE nncc_tools)
endforeach()
