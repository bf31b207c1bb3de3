pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(TENSOR_FILES REQUIRED IMPORTED_TARGET libpng libjpeg libexif libzip)
find_program(PROTOC_C protoc-c REQUIRED)

nncc_library(frontend USES nncc_ir PkgConfig::PROTOBUF_C PkgConfig::TENSOR_FILES)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/onnx onnx.proto
  DEPENDS onnx/onnx.proto)
target_sources(nncc_frontend PRIVATE ${generated}/onnx.pb-c.c)

# Only onnx/ sees protobuf.
file(GLOB_RECURSE onnx_sources onnx/*.c)
set_source_files_properties(${onnx_sources} PROPERTIES COMPILE_OPTIONS "-isystem;${generated}")
