// Runs the digits model as WebAssembly: node classify.mjs digits.wasm samples.txt
import { readFileSync } from "node:fs";

const [PIXELS, CLASSES, WHITE, PAGE] = [64, 10, 16, 65536];
const WORKSPACE_SIZE_OFFSET = 24; // of nncc_model.workspace_size, with 32-bit pointers

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
const { memory, digits_run, digits_model, __heap_base } = instance.exports;

// The model has no allocator: everything past __heap_base is ours.
let free = __heap_base.value;
function allocate(bytes) {
  const address = Math.ceil(free / 64) * 64;
  free = address + bytes;
  memory.grow(Math.max(0, Math.ceil((free - memory.buffer.byteLength) / PAGE)));
  return address;
}
const image = allocate(4 * PIXELS);
const probabilities = allocate(4 * CLASSES);
const workspace = allocate(new DataView(memory.buffer).getUint32(digits_model.value + WORKSPACE_SIZE_OFFSET, true));

function classify(pixels) {
  new Float32Array(memory.buffer, image, PIXELS).set(pixels.map((pixel) => pixel / WHITE));
  if (digits_run(image, probabilities, workspace) !== 0) throw new Error("the run failed");
  const scores = new Float32Array(memory.buffer, probabilities, CLASSES);
  return scores.indexOf(Math.max(...scores));
}

const samples = readFileSync(process.argv[3], "utf8").trim().split("\n");
console.log("classes:", ...samples.map((line) => classify(line.split(" ").slice(1).map(Number))));
