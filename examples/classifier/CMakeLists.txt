# cmake -S . -B build [-DMODEL=resnet34.onnx] && cmake --build build && build/classify seven.png
cmake_minimum_required(VERSION 3.21)
project(classifier C)

find_package(nncc REQUIRED)
find_path(STB stb_image.h PATH_SUFFIXES stb REQUIRED)
set(MODEL ${PROJECT_SOURCE_DIR}/../digits/digits.onnx CACHE FILEPATH "A classifier of one NCHW picture")

nncc_add_model(net MODEL ${MODEL})

add_executable(classify classify.c)
target_include_directories(classify SYSTEM PRIVATE ${STB})
target_link_libraries(classify PRIVATE net)
