
// A kernel's call graph, in columns by distance from the kernel. A large one keeps the chains that
// decide its figures, and then the nearest functions.

const MOST_NODES = 60;
const SMALLEST_SCALE = 0.58;
const GAP = { across: 36, down: 10 };
const LINE = { characters: 30, height: 14 };

const linesOf = ({ short }) => short.match(new RegExp(`.{1,${LINE.characters}}`, "gu")) ?? [];

/** The size that holds the longest of some names, and a line of figures. */
function boxFor(names) {
  const lines = names.map(linesOf);
  const longest = Math.max(...lines.flat().map((line) => line.length), 22);
  return { width: 16 + Math.ceil(longest * 6.7), height: 24 + LINE.height * Math.max(...lines.map(({ length }) => length)) };
}

function callGraph(object, why) {
  const chains = (...wanted) =>
    why.figures.filter((figure) => wanted.includes(figure.resource)).map(({ chain }) => chain.map((link) => link.node.id));
  const marked = { registers: chains("vgprs", "agprs"), stack: chains("scratch") };
  const shown = new Set([why.root.id, ...Object.values(marked).flat().flatMap((chain) => chain.slice(0, MOST_NODES))]);
  const reached = new Set([why.root.id]);
  for (const id of reached) {
    if (shown.size < MOST_NODES) shown.add(id);
    for (const callee of callsOf(object, id)) reached.add(callee);
  }
  const box = boxFor([...shown].map((id) => nameOf(object, id)));
  const nodes = placeNodes(object, why.root, shown, box);

  const calls = (chains) => new Set(chains.flatMap((chain) => chain.slice(1).map((to, index) => `${chain[index]} ${to}`)));
  const marks = Object.entries(marked).map(([kind, chains]) => [kind, calls(chains)]);
  const [plain, deciding] = [[], []];
  for (const from of nodes.values()) {
    for (const to of from.calls.map((id) => nodes.get(id)).filter(Boolean)) {
      const kinds = marks.filter(([, set]) => set.has(`${from.id} ${to.id}`)).map(([kind]) => kind);
      const arrow = (kind) => svg("path", { class: kind, d: callPath(from, to, box), "marker-end": "url(#arrow)" });
      if (kinds.length) deciding.push(kinds.map(arrow));
      else plain.push(arrow(null));
    }
  }
  const extent = (side) => Math.max(...[...nodes.values()].map((node) => node[side]));
  const [width, height] = [extent("x") + box.width + 28, extent("y") + box.height + 22];
  const marker = svg("marker", { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8Z" }));
  const caption = html("p", { class: "caption", role: "status" }, faint("Click a function for its whole name."));
  const describe = ({ name, place }) => caption.replaceChildren(html("code", {}, name.whole), " ", faint(place));
  const boxes = [...nodes.values()].map((node) => nodeBox(node, box, () => describe(node)));
  return [
    // A graph shrinks to fit, as far as its text stays legible. Beyond that it scrolls.
    html("div", { class: "graph" }, svg("svg", { viewBox: `0 0 ${width} ${height}`, style: `width:clamp(${SMALLEST_SCALE * width}px, 100%, ${width}px)` }, marker, plain, deciding, boxes)),
    caption,
    reached.size > nodes.size && html("p", { class: "faint" }, `${count(reached.size - nodes.size)} more functions are not drawn.`),
  ];
}

function placeNodes(object, root, shown, box) {
  const nodes = new Map([[root.id, { ...root, column: 0, row: 0 }]]);
  const nextRow = [];
  for (const node of nodes.values()) {
    node.x = 1 + node.column * (box.width + GAP.across);
    node.y = 1 + node.row * (box.height + GAP.down);
    for (const id of node.calls.filter((id) => shown.has(id) && !nodes.has(id))) {
      const column = node.column + 1;
      const row = Math.max(nextRow[column] ?? 0, node.row);
      nextRow[column] = row + 1;
      nodes.set(id, { ...nodeOf(object, id), column, row });
    }
  }
  return nodes;
}

function callPath(from, to, box) {
  const [right, middle] = [from.x + box.width, box.height / 2];
  if (to.column > from.column) {
    const bend = right + GAP.across / 2;
    return `M${right} ${from.y + middle}C${bend} ${from.y + middle} ${bend} ${to.y + middle} ${to.x} ${to.y + middle}`;
  }
  if (to.column === from.column) {
    return `M${right} ${from.y + middle + 9}C${right + 28} ${from.y + middle + 9} ${right + 28} ${to.y + middle - 9} ${right} ${to.y + middle - 9}`;
  }
  const [x1, y1, x2, y2] = [from.x + 30, from.y + box.height, to.x + box.width - 30, to.y + box.height];
  return `M${x1} ${y1}C${x1} ${y1 + 22} ${x2} ${y2 + 22} ${x2} ${y2}`;
}

function nodeBox(node, box, describe) {
  const [vgprs, { own: agprs }, , frame] = node.hops;
  const figures = { pointer: "indirect call", undefined: "undefined" }[node.kind]
    ?? `${bound(vgprs.own, vgprs.exact)}${agprs ? ` + ${agprs}a` : ""} VGPRs · ${bound(frame.own, frame.exact)} B`;
  const kind = node.kind + (node.cycle === null ? "" : " cycle");
  return svg("g", { class: kind, transform: `translate(${node.x} ${node.y})`, tabindex: 0, click: describe, focus: describe },
    svg("rect", { width: box.width, height: box.height, rx: 6 }),
    svg("text", { class: "name", y: 2 }, linesOf(node.name).map((line) => svg("tspan", { x: 8, dy: LINE.height }, line))),
    svg("text", { x: 8, y: box.height - 7 }, figures));
}
