# cmake -S . -B build && cmake --build build && build/pipeline ../digits/samples.txt
cmake_minimum_required(VERSION 3.21)
project(two_models CXX)

find_package(nncc REQUIRED)
find_package(Threads REQUIRED)

nncc_add_model(shrink MODEL shrink.onnx OPTIONS -threads=4 -dim batch=100)
nncc_add_model(digits MODEL ../digits/digits.onnx OPTIONS -threads=4 -input-shape image=100x1x8x8)

add_executable(pipeline pipeline.cpp)
target_compile_features(pipeline PRIVATE cxx_std_17)
target_link_libraries(pipeline PRIVATE shrink digits Threads::Threads)
