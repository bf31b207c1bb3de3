# make [NNCC=path/to/nncc] builds digits.wasm and runs it under Node.
NNCC ?= nncc
WASM_LD ?= wasm-ld-19
HERE := $(dir $(lastword $(MAKEFILE_LIST)))

run: digits.wasm
	node $(HERE)classify.mjs digits.wasm $(HERE)../digits/samples.txt

digits.wasm: $(HERE)../digits/digits.onnx
	$(NNCC) -emit-obj -target=wasm32 $<
	$(WASM_LD) --no-entry --export=digits_run --export=digits_model --export=__heap_base -o $@ digits.o

.PHONY: run
