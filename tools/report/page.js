// Fills page.html from the JSON that page.c wrote. Text from the model goes only into text nodes, never into markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);
const tensorAt = ([graph, number]) => data.graphs[graph].tensors[number];
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const plural = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const PALETTE = ["#6ea3ee", "#62c48d", "#f0b955", "#a58be8", "#ef8f6b", "#55c2cc", "#e688bf", "#a9bd5c"];

// A new element inside `parent`, in the same namespace.
function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function scaled(value, unit) {
  const power = Math.max(0, Math.min(6, Math.floor(Math.log10(value) / 3)));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${" kMGTPE"[power].trim()}${unit}`.trim();
}

function showSummary() {
  const worstCase = data.sizes && `figures for the worst case of ${data.sizes}`;
  const compiled = data.compiled, atLeast = data.unknown ? "\u2265 " : "";
  document.title = `${data.file} - nncc report`;
  byId("file").textContent = data.file;
  byId("origin").textContent = [data.format, data.opsets, data.producer, worstCase].filter(Boolean).join(" \u00b7 ");
  byId("verdict").textContent = compiled ? `Compiles for ${compiled.target} (${compiled.cpu})` : "Will not compile";
  byId("verdict").classList.toggle("bad", !compiled);
  byId("footer").textContent = `Made by nncc ${data.version}`;
  const figure = (label, text, exact = "") => {
    const card = add(byId("figures"), "div", { title: exact.toLocaleString("en") });
    add(card, "span", { class: "soft" }, label);
    add(card, "b", {}, text);
  };
  figure("Nodes", data.layers.length.toLocaleString("en"));
  figure("Parameters", scaled(data.parameters, ""), data.parameters);
  figure("Arithmetic", data.unknown && !data.macs ? "?" : atLeast + scaled(data.macs, "MAC"), data.macs);
  figure("File", scaled(data.file_bytes, "B"), data.file_bytes);
  if (compiled) {
    figure("Compiled weights", scaled(compiled.weight_bytes, "B"), compiled.weight_bytes);
    figure("Workspace", scaled(compiled.workspace_bytes, "B"), compiled.workspace_bytes);
  }
  if (data.kernels) figure("One run", `${Number(sum(data.kernels, kernel => kernel.ms).toPrecision(3))} ms`);
}

// Digits inside text sort by their value, and what is unknown comes lowest.
const collator = new Intl.Collator("en", { numeric: true });
function compare(a, b) {
  if (a === null || b === null) return (b === null) - (a === null);
  return typeof a === "number" ? a - b : collator.compare(a, b);
}

// A click on a heading sorts by it, a second reverses, and a third restores the model's order.
function makeSortable(table, heading, key, isNumber, lines) {
  heading.onclick = () => {
    const cycle = isNumber ? ["descending", "ascending", null] : ["ascending", "descending", null];
    const order = cycle[(cycle.indexOf(heading.getAttribute("aria-sort")) + 1) % cycle.length];
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    if (order) heading.setAttribute("aria-sort", order);
    const sign = { ascending: 1, descending: -1 }[order] ?? 0;
    for (const line of [...lines].sort((a, b) => sign * compare(a.row[key], b.row[key]))) table.tBodies[0].append(line);
  };
}

// Returns the table's lines, each with its `row`. The columns in `barred` get a bar behind each number.
function showTable(table, rows, { barred = [], unknown = "?", decimals = {} } = {}) {
  const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
  const lines = rows.map(row => Object.assign(add(body, "tr"), { row }));
  for (const key of Object.keys(rows[0] ?? {})) {
    const isNumber = rows.some(row => typeof row[key] === "number"), style = isNumber ? { class: "number" } : {};
    const heading = add(head, "th", style);
    add(heading, "button", {}, key.replace("_", " "));
    makeSortable(table, heading, key, isNumber, lines);
    const most = barred.includes(key) ? rows.reduce((top, row) => Math.max(top, row[key]), 0) : 0;
    const format = new Intl.NumberFormat("en", { minimumFractionDigits: decimals[key] ?? 0 });
    for (const line of lines) {
      const value = line.row[key], text = typeof value === "number" ? format.format(value) : value ?? unknown;
      const cell = add(line, "td", { ...style, title: text }, text);
      if (most) cell.style.background = `linear-gradient(to left, var(--tint) ${100 * value / most}%, transparent 0)`;
    }
  }
  return lines;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(item[key]) ?? groups.set(item[key], []).get(item[key])).push(item);
  return [...groups];
}

// Each bar has a name, a value, a colour and a text. The smallest are gathered in one line.
function showBars(parent, bars, most) {
  bars.sort((a, b) => b.value - a.value);
  for (const bar of bars.slice(0, most)) {
    add(parent, "span", {}, bar.name);
    add(add(parent, "span"), "i", { style: `width: ${100 * bar.value / bars[0].value}%; background: ${bar.colour}` });
    add(parent, "span", { class: "soft" }, bar.text);
  }
  const rest = bars.slice(most).map(bar => bar.name).join(", ");
  if (rest) add(parent, "span", { class: "soft", style: "grid-column: 1 / -1; text-align: left" }, `and ${rest}`);
}

function showOperators(ops) {
  byId("operators-note").textContent = "by number of nodes";
  showBars(byId("operators"), groupBy(ops, "op").map(([name, group]) => {
    const macs = sum(group, op => op.macs);
    const text = [macs ? scaled(macs, "MAC") : "", plural(group.length, "node")].filter(Boolean).join(" \u00b7 ");
    return { name, value: group.length, colour: group[0].colour, text };
  }), data.compiled ? 7 : 18);
}

function showKernels() {
  byId("time-card").hidden = byId("kernels-card").hidden = false;
  byId("time-note").textContent = `on ${plural(data.compiled.threads, "thread")}`;
  const total = sum(data.kernels, kernel => kernel.ms) || 1;
  showBars(byId("time"), groupBy(data.kernels, "kernel").map(([name, group]) => {
    const ms = sum(group, kernel => kernel.ms);
    return { name, value: ms, colour: "var(--accent)", text: `${ms.toFixed(3)} ms \u00b7 ${(100 * ms / total).toFixed(1)}%` };
  }), 5);
  showTable(byId("kernels"), data.kernels, { barred: ["ms"], decimals: { ms: 4, percent: 1, gflops: 1 } });
}

// A step of 1, 2 or 5 times a power of ten that cuts the range into a handful of parts.
function tickStep(range) {
  const power = 10 ** Math.floor(Math.log10(Math.max(range / 4, 1)));
  return power * [1, 2, 5, 10].find(factor => range / (power * factor) <= 6);
}

function showMemory({ buffers, steps, workspace_bytes: size }) {
  const WIDTH = 720, HEIGHT = 230, LEFT = 56, RIGHT = 10, TOP = 8, BOTTOM = 34, svg = byId("memory");
  const x = step => LEFT + (WIDTH - LEFT - RIGHT) * step / Math.max(steps.length, 1);
  const y = offset => HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * offset / size;
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  byId("memory-note").textContent = buffers.length
    ? `${plural(buffers.length, "buffer")} of ${scaled(sum(buffers, buffer => buffer.bytes), "B")} in all share ` +
      `${size.toLocaleString("en")} bytes; point at one for its name`
    : "the model needs no buffers besides its inputs and outputs";
  for (let offset = 0; offset <= size; offset += tickStep(size)) {
    add(svg, "line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(offset), y2: y(offset) });
    add(svg, "text", { x: LEFT - 6, y: y(offset) + 4, "text-anchor": "end" }, scaled(offset, "B"));
  }
  for (let step = 0; step <= steps.length; step += tickStep(steps.length))
    add(svg, "text", { x: x(step), y: HEIGHT - BOTTOM + 15, "text-anchor": "middle" }, step);
  add(svg, "text", { x: x(steps.length / 2), y: HEIGHT - 3, "text-anchor": "middle" }, "kernels, in the order they run");
  buffers.forEach((buffer, number) => {
    const top = y(buffer.offset + buffer.bytes);
    const box = add(svg, "rect", {
      x: x(buffer.begin), y: top, rx: 1.5, fill: PALETTE[number % PALETTE.length],
      width: Math.max(1, x(buffer.end) - x(buffer.begin)), height: Math.max(1.5, y(buffer.offset) - top),
    });
    add(box, "title", {}, `${buffer.name}\n${buffer.type}\n${buffer.bytes} bytes at offset ${buffer.offset}\n` +
      `from kernel ${buffer.begin} (${steps[buffer.begin]}) to ${buffer.end - 1} (${steps[buffer.end - 1]})`);
  });
}

const view = { graph: -1, zoom: 1, size: null };
const shortened = text => text.length > 28 ? "\u2026" + text.slice(-27) : text;

function makeBox(title, subtitle, colour, op) {
  const lines = [shortened(title), shortened(subtitle)];
  return { lines, colour, op, width: 22 + Math.max(lines[0].length * 7.8, lines[1].length * 6.8) };
}

// What a node reads, with what its subgraphs take from around them.
function readsOf(op, seen = new Set()) {
  const bodies = op.subgraphs.filter(number => !seen.has(number) && seen.add(number));
  const inside = bodies.flatMap(number => data.graphs[number].ops.flatMap(part => readsOf(part, seen)));
  return [...op.inputs, ...inside.filter(([graph]) => !seen.has(graph))];
}

// Weights get no boxes: they are in the details of the nodes that use them.
function boxesAndEdges(graph) {
  const boxes = [], edges = [], sources = new Map();
  const port = tensor => boxes[boxes.push(makeBox(tensor.name, tensor.type, "#fff")) - 1];
  const sourceOf = tensor => sources.get(tensor) ?? sources.set(tensor, port(tensor)).get(tensor);
  graph.inputs.map(tensorAt).forEach(sourceOf);
  const ops = graph.ops.filter(op => !op.outputs.length || !tensorAt(op.outputs[0]).stored);
  for (const op of ops) {
    boxes.push(op.box = makeBox(op.op, op.output_shape, op.colour, op));
    for (const output of op.outputs) sources.set(tensorAt(output), op.box);
  }
  for (const op of ops) {
    const inputs = readsOf(op).map(tensorAt).filter(tensor => !tensor.stored);
    for (const from of new Set(inputs.map(sourceOf))) edges.push({ from, to: op.box });
  }
  for (const output of graph.outputs.map(tensorAt)) edges.push({ from: sourceOf(output), to: port(output) });
  return [boxes, edges];
}

function zoom(factor) {
  const canvas = byId("canvas"), middle = (canvas.scrollLeft + canvas.clientWidth / 2) * factor;
  const top = canvas.scrollTop * factor;
  view.zoom *= factor;
  byId("graph").setAttribute("width", view.size.width * view.zoom);
  byId("graph").setAttribute("height", view.size.height * view.zoom);
  canvas.scrollTo(middle - canvas.clientWidth / 2, top);
}

function drawBox(svg, box) {
  const state = !box.op ? "" : `node ${box.op.problem ? "refused" : ""} ${box.op.needed ? "" : "unused"}`;
  const group = box.element = add(svg, "g", { class: state, transform: `translate(${box.x} ${box.y})` });
  add(group, "rect", {
    x: -box.width / 2, y: -BOX_HEIGHT / 2, width: box.width, height: BOX_HEIGHT, fill: box.colour,
    rx: box.op ? 6 : BOX_HEIGHT / 2,
  });
  add(group, "text", { class: "op", y: -2 }, box.lines[0]);
  add(group, "text", { y: 12 }, box.lines[1]);
  if (!box.op) return;
  add(group, "title", {}, box.op.node);
  group.onclick = () => choose(box.op);
}

function describeTensors(label, references) {
  for (const tensor of references.map(tensorAt)) {
    const line = add(byId("details"), "p");
    add(line, "span", { class: "soft" }, `${tensor.stored ? "weight" : label} `);
    line.append(`${tensor.name}: ${tensor.type}`);
  }
}

function showGraph(number) {
  const graph = data.graphs[number], svg = byId("graph"), canvas = byId("canvas");
  const [boxes, edges] = boxesAndEdges(graph);
  Object.assign(view, { graph: number, zoom: 1, size: layOut(boxes, edges) });
  byId("subgraph").value = number;
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${view.size.width} ${view.size.height}`);
  const arrow = add(svg, "marker", { id: "arrow", orient: "auto", refX: 5, refY: 2.5, markerWidth: 5, markerHeight: 5 });
  add(arrow, "path", { d: "M0,0L5,2.5L0,5", fill: "var(--edge)" });
  for (const edge of edges) add(svg, "path", { class: "edge", d: edge.path, "marker-end": "url(#arrow)" });
  for (const box of boxes) drawBox(svg, box);
  zoom(1);
  const first = boxes.reduce((top, box) => box.y < top.y ? box : top, boxes[0]);
  canvas.scrollTo((first?.x ?? 0) * view.zoom - canvas.clientWidth / 2, 0);
  byId("details").replaceChildren();
  describeTensors("input", graph.inputs);
  describeTensors("output", graph.outputs);
  add(byId("details"), "p", { class: "soft" }, "Click a node for its name, operands and weights.");
}

function choose(op) {
  const details = byId("details");
  document.querySelector(".chosen")?.classList.remove("chosen");
  op.box?.element.classList.add("chosen");
  details.replaceChildren();
  add(details, "b", {}, `${op.node} (${op.op})${op.needed ? "" : ", which no output needs"}`);
  if (op.problem) add(details, "p", { class: "bad" }, op.problem);
  if (op.subgraphs.length) add(details, "p", {}, `runs subgraph ${op.subgraphs.join(" and ")}`);
  describeTensors("input", op.inputs);
  describeTensors("output", op.outputs);
}

function showLayers(ops) {
  const lines = showTable(byId("layers"), data.layers, { barred: ["parameters", "macs", "bytes"] });
  lines.forEach((line, number) => {
    const op = ops[number];
    line.classList.toggle("bad", Boolean(op.problem));
    line.classList.toggle("soft", !op.needed);
    line.onclick = () => {
      if (op.graph !== view.graph) showGraph(op.graph);
      choose(op);
      (op.box?.element ?? byId("details")).scrollIntoView({ block: "center", inline: "center" });
    };
  });
  byId("filter").oninput = event => {
    const wanted = event.target.value.toLowerCase();
    for (const line of lines) line.hidden = !Object.values(line.row).join(" ").toLowerCase().includes(wanted);
  };
}

function main() {
  const ops = data.graphs.flatMap((graph, number) => graph.ops.map(op => Object.assign(op, { graph: number })));
  ops.forEach((op, number) => Object.assign(op, data.layers[number]));
  showSummary();
  byId("problems-card").hidden = !data.problems.length;
  showTable(byId("problems"), data.problems, { unknown: "" });
  byId("memory-card").hidden = !data.compiled;
  if (data.compiled) showMemory(data.compiled);
  if (data.kernels) showKernels();
  showOperators(ops);
  showLayers(ops);
  data.graphs.forEach((graph, number) => add(byId("subgraph"), "option", { value: number }, `${number}: ${graph.name ?? ""}`));
  byId("subgraph").hidden = data.graphs.length === 1;
  byId("subgraph").onchange = event => showGraph(Number(event.target.value));
  byId("zoom-in").onclick = () => zoom(1.25);
  byId("zoom-out").onclick = () => zoom(0.8);
  showGraph(0);
}

main();
