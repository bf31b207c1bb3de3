# cmake -S . -B build --toolchain cortex-m4.cmake -Dnncc_DIR=PREFIX/share/cmake/nncc && cmake --build build
# qemu-system-arm -M mps2-an386 -nographic -semihosting -kernel build/firmware
cmake_minimum_required(VERSION 3.21)
project(firmware C)

find_package(nncc REQUIRED)
set(MODEL_OPTIONS "" CACHE STRING "More flags for nncc, such as -load-profile=FILE for int8")

nncc_add_model(digits MODEL ../digits/digits.onnx OPTIONS -Os ${MODEL_OPTIONS})

# A board has no files, so the samples become an array.
file(READ ../digits/samples.txt samples)
string(REGEX REPLACE "([0-9]+)" "\\1," samples "${samples}")
file(CONFIGURE OUTPUT samples.inc CONTENT "${samples}")

add_executable(firmware main.c board.c)
target_include_directories(firmware PRIVATE ${PROJECT_BINARY_DIR})
target_compile_options(firmware PRIVATE -Os)
target_link_options(firmware PRIVATE -nostartfiles --specs=nano.specs -Wl,--gc-sections -T${PROJECT_SOURCE_DIR}/board.ld)
target_link_libraries(firmware PRIVATE digits)
