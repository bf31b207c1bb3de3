# A project written against the first release's CMake package. It is never edited.
cmake_minimum_required(VERSION 3.21)
project(client C)
find_package(nncc 0.1 REQUIRED)

nncc_add_model(dense MODEL ../dense.onnx OPTIONS -dim N=1 -threads=2)
add_executable(client ../header_client.c)
target_link_libraries(client PRIVATE dense nncc::rt)

nncc_add_model(scale MODEL ../scale.onnx OPTIONS -weights=separate)
get_target_property(weights scale NNCC_WEIGHTS)
file(WRITE ${PROJECT_BINARY_DIR}/weights_path ${weights})
add_custom_target(version ALL COMMAND nncc::nncc -version)
