// Lays a directed graph out in rows, top to bottom, so that the page needs no Graphviz.
//
// Each box goes one row below its lowest source. An edge that skips rows gets a narrow waypoint in each of them, so it
// passes between the boxes. Then every row is ordered and placed by the mean position of its neighbours, in sweeps.
"use strict";

const BOX_HEIGHT = 36, ROW_HEIGHT = 56, BOX_GAP = 18, MARGIN = 14, SWEEPS = 6, MOST_WAYPOINTS = 100000;

// Boxes with no source move down to just above their first user. Those on a cycle stay where they were reached.
function assignRows(boxes, edges) {
  for (const box of boxes) Object.assign(box, { row: 0, waiting: 0, users: [], above: [], below: [] });
  for (const edge of edges) {
    edge.from.users.push(edge.to);
    edge.to.waiting++;
  }
  const ready = boxes.filter(box => !box.waiting), sources = [...ready];
  for (const box of ready) {
    for (const user of box.users) {
      user.row = Math.max(user.row, box.row + 1);
      if (!--user.waiting) ready.push(user);
    }
  }
  for (const box of sources)
    if (box.users.length) box.row = box.users.reduce((row, user) => Math.min(row, user.row), Infinity) - 1;
}

// Edges from one box share their waypoints, so a tensor with many users is one line with branches.
function fillRows(boxes, edges) {
  const rows = [];
  const place = item => (rows[item.row] ??= []).push(item);
  const link = (upper, lower) => { upper.below.push(lower); lower.above.push(upper); };
  boxes.forEach(place);
  let budget = MOST_WAYPOINTS;
  for (const edge of edges) {
    const trunk = edge.from.trunk ??= [edge.from];
    const span = Math.max(1, edge.to.row - edge.from.row), shared = Math.min(trunk.length, span);
    while (trunk.length < span && budget-- > 0) {
      const waypoint = { row: edge.from.row + trunk.length, width: 0, above: [], below: [] };
      link(trunk.at(-1), waypoint);
      place(waypoint);
      trunk.push(waypoint);
    }
    edge.points = [...trunk.slice(shared - 1, span), edge.to];
    link(edge.points.at(-2), edge.to);
  }
  return rows.filter(Boolean);
}

// Puts each item as near to its wish as it can be without overlap: neighbours that collide move as one block.
function placeRow(row) {
  row.sort((a, b) => a.wish - b.wish);
  const blocks = [];
  let offset = 0;
  for (const item of row) {
    item.offset = offset + item.width / 2;
    offset += item.width + BOX_GAP;
    const weight = item.width ? 1000 : 1; // edges give way to boxes
    let block = { sum: weight * (item.wish - item.offset), weight, count: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight >= block.sum / block.weight) {
      const left = blocks.pop();
      block = { sum: left.sum + block.sum, weight: left.weight + block.weight, count: left.count + block.count };
    }
    blocks.push(block);
  }
  let next = 0;
  for (const block of blocks)
    for (let i = 0; i < block.count; i++, next++) row[next].x = block.sum / block.weight + row[next].offset;
}

// Boxes follow boxes more than they follow passing edges, which keeps the main path straight.
function sweep(rows, side) {
  for (const row of rows) {
    for (const item of row) {
      const boxes = item[side].filter(other => other.width);
      const guides = item.width && boxes.length ? boxes : item[side];
      item.wish = guides.length ? guides.reduce((sum, other) => sum + (other.x ?? 0), 0) / guides.length : item.x ?? 0;
    }
    placeRow(row);
  }
}

function edgePath(points) {
  const reach = BOX_HEIGHT / 2;
  let path = `M${points[0].x},${points[0].y + reach}`;
  for (let i = 1; i < points.length; i++) {
    const from = points[i - 1], to = points[i];
    const top = from.y + reach, bottom = to.y - reach;
    const x = to.width ? to.x + Math.max(-to.width / 3, Math.min(to.width / 3, from.x - to.x)) : to.x;
    path += `C${from.x},${(top + bottom) / 2} ${x},${(top + bottom) / 2} ${x},${bottom}`;
    if (!to.width) path += `v${BOX_HEIGHT}`;
  }
  return path;
}

// Takes boxes with a width and edges with a from and a to. Gives boxes their middle x and y, and edges their path.
function layOut(boxes, edges) {
  assignRows(boxes, edges);
  const rows = fillRows(boxes, edges);
  sweep(rows, "above");
  for (let i = 0; i < SWEEPS; i++) {
    sweep([...rows].reverse(), "below");
    sweep(rows, "above");
  }
  const left = rows.reduce((least, row) => Math.min(least, row[0].x - row[0].width / 2), Infinity) - MARGIN;
  let width = 0;
  rows.forEach((row, number) => {
    for (const item of row) {
      item.x = Math.round(item.x - left);
      item.y = MARGIN + BOX_HEIGHT / 2 + number * ROW_HEIGHT;
      width = Math.max(width, item.x + item.width / 2 + MARGIN);
    }
  });
  for (const edge of edges) edge.path = edgePath(edge.points);
  return { width, height: rows.length * ROW_HEIGHT + MARGIN };
}
