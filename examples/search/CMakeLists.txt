# hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx vocab.txt --local-dir minilm    (pip install huggingface_hub)
# cmake -S . -B build && cmake --build build && build/search minilm/vocab.txt sentences.txt "something to eat"
cmake_minimum_required(VERSION 3.21)
project(search C)

find_package(nncc REQUIRED)
set(MODEL ${PROJECT_SOURCE_DIR}/minilm/onnx/model.onnx CACHE FILEPATH "A sentence encoder with the inputs of BERT")

nncc_add_model(encoder MODEL ${MODEL} OPTIONS -dim batch_size=1 -dim sequence_length=1..256:24)

add_executable(search search.c wordpiece.c)
target_link_libraries(search PRIVATE encoder)
