find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)
foreach(query version includedir libdir)
  execute_process(COMMAND ${LLVM_CONFIG} --${query} OUTPUT_VARIABLE llvm_${query} OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "nncc needs LLVM 19, but ${LLVM_CONFIG} is ${llvm_version}: install llvm-19-dev or set LLVM_CONFIG")
endif()
find_library(LLVM_LIBRARY NAMES LLVM LLVM-19 HINTS ${llvm_libdir} REQUIRED)

nncc_library(backend USES nncc_ir nncc_runtime ${LLVM_LIBRARY})
nncc_embed(nncc_backend nncc_model_header ${PROJECT_SOURCE_DIR}/runtime/nncc_model.h)
nncc_embed(nncc_backend nncc_cpu_header ${PROJECT_SOURCE_DIR}/runtime/nncc_cpu.h)

# Only llvm/ sees LLVM.
file(GLOB llvm_sources llvm/*.c)
set_source_files_properties(${llvm_sources} PROPERTIES COMPILE_OPTIONS "-isystem;${llvm_includedir}")
