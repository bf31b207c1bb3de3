nncc_library(runtime USES Threads::Threads)
set_target_properties(nncc_runtime PROPERTIES OUTPUT_NAME nncc_rt POSITION_INDEPENDENT_CODE ON)
