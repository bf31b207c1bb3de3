nncc_library(ir USES m)
