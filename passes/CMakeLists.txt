nncc_library(passes USES nncc_ir)
