# hf download rhasspy/piper-voices --local-dir voices --include 'en/en_US/ljspeech/medium/*.onnx*'
# cmake -S . -B build && cmake --build build && build/speak 'həlˈəʊ wˈɜːld.' hello.wav
cmake_minimum_required(VERSION 3.21)
project(speak C)

find_package(nncc REQUIRED)
set(MODEL ${PROJECT_SOURCE_DIR}/voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx
    CACHE FILEPATH "A Piper voice of one speaker, with its .onnx.json beside it")
if(NOT EXISTS ${MODEL} OR NOT EXISTS ${MODEL}.json)
  message(FATAL_ERROR "There is no voice at ${MODEL}. The first line of CMakeLists.txt downloads one.")
endif()

# The model predicts how many frames it will say, so nothing in it bounds them. 2,000 are 23 seconds.
nncc_add_model(voice MODEL ${MODEL} OPTIONS -dim batch_size=1 -dim phonemes=1..800 -max-size 2000 -seed=argument)

# The voice's settings become a header. Its phonemes are written as bytes, since they may be any character.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${MODEL}.json)
file(READ ${MODEL}.json json)
string(JSON rate GET "${json}" audio sample_rate)
string(JSON noise GET "${json}" inference noise_scale)
string(JSON length GET "${json}" inference length_scale)
string(JSON duration_noise GET "${json}" inference noise_w)
string(JSON ids GET "${json}" phoneme_id_map)
string(JSON count LENGTH "${ids}")
math(EXPR last "${count} - 1")
foreach(i RANGE ${last})
  string(JSON phoneme MEMBER "${ids}" ${i})
  string(JSON id GET "${ids}" "${phoneme}" 0)
  string(HEX "${phoneme}" bytes)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND phonemes "{\"${bytes}\", ${id}}, ")
endforeach()
file(CONFIGURE OUTPUT settings.h CONTENT [[
#define SAMPLE_RATE @rate@
#define SCALES {@noise@, @length@, @duration_noise@}
#define PHONEMES {@phonemes@}
]] @ONLY)

add_executable(speak speak.c)
target_include_directories(speak PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(speak PRIVATE voice)
