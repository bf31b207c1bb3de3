// Runs harness.c as WebAssembly. JavaScript's Math stands in for libm.
import { readFileSync } from "node:fs";

const output = [];
const own = { put: (c) => output.push(c), fmod: (x, y) => x % y };
const env = new Proxy({}, { get: (_, name) => [name, name.slice(0, -1)].map((n) => own[n] ?? Math[n]).find(Boolean) });
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { env });
process.exitCode = instance.exports.run();
process.stdout.write(Buffer.from(output));
