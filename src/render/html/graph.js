
// A kernel's call graph, in columns by distance from the kernel. A large one keeps the chains that
// decide its figures, and then the nearest functions.

const MOST_NODES = 60;
const BOX = { width: 168, height: 38, across: 36, down: 10 };

function callGraph(object, why) {
  const chains = (...wanted) =>
    why.figures.filter((figure) => wanted.includes(figure.resource)).map(({ chain }) => chain.map((link) => link.node.id));
  const marked = { registers: chains("vgprs", "agprs"), stack: chains("scratch") };
  const shown = new Set([why.root.id, ...Object.values(marked).flat().flatMap((chain) => chain.slice(0, MOST_NODES))]);
  const reached = new Set([why.root.id]);
  for (const id of reached) {
    if (shown.size < MOST_NODES) shown.add(id);
    for (const callee of nodeOf(object, id).calls) reached.add(callee);
  }
  const nodes = placeNodes(object, why.root, shown);

  const calls = (chains) => new Set(chains.flatMap((chain) => chain.slice(1).map((to, index) => `${chain[index]} ${to}`)));
  const marks = Object.entries(marked).map(([kind, chains]) => [kind, calls(chains)]);
  const [plain, deciding] = [[], []];
  for (const from of nodes.values()) {
    for (const to of from.calls.map((id) => nodes.get(id)).filter(Boolean)) {
      const kinds = marks.filter(([, set]) => set.has(`${from.id} ${to.id}`)).map(([kind]) => kind);
      const arrow = (kind) => svg("path", { class: kind, d: callPath(from, to), "marker-end": "url(#arrow)" });
      if (kinds.length) deciding.push(kinds.map(arrow));
      else plain.push(arrow(null));
    }
  }
  const extent = (side) => Math.max(...[...nodes.values()].map((node) => node[side]));
  const [width, height] = [extent("x") + BOX.width + 28, extent("y") + BOX.height + 22];
  const marker = svg("marker", { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8Z" }));
  return [
    html("div", { class: "graph" }, svg("svg", { width, height }, marker, plain, deciding, [...nodes.values()].map(nodeBox))),
    reached.size > nodes.size && html("p", { class: "faint" }, `${count(reached.size - nodes.size)} more functions are not drawn.`),
  ];
}

function placeNodes(object, root, shown) {
  const nodes = new Map([[root.id, { ...root, column: 0, row: 0 }]]);
  const nextRow = [];
  for (const node of nodes.values()) {
    node.x = 1 + node.column * (BOX.width + BOX.across);
    node.y = 1 + node.row * (BOX.height + BOX.down);
    for (const id of node.calls.filter((id) => shown.has(id) && !nodes.has(id))) {
      const column = node.column + 1;
      const row = Math.max(nextRow[column] ?? 0, node.row);
      nextRow[column] = row + 1;
      nodes.set(id, { ...nodeOf(object, id), column, row });
    }
  }
  return nodes;
}

function callPath(from, to) {
  const [right, middle] = [from.x + BOX.width, BOX.height / 2];
  if (to.column > from.column) {
    const bend = right + BOX.across / 2;
    return `M${right} ${from.y + middle}C${bend} ${from.y + middle} ${bend} ${to.y + middle} ${to.x} ${to.y + middle}`;
  }
  if (to.column === from.column) {
    return `M${right} ${from.y + middle + 9}C${right + 28} ${from.y + middle + 9} ${right + 28} ${to.y + middle - 9} ${right} ${to.y + middle - 9}`;
  }
  const [x1, y1, x2, y2] = [from.x + 30, from.y + BOX.height, to.x + BOX.width - 30, to.y + BOX.height];
  return `M${x1} ${y1}C${x1} ${y1 + 22} ${x2} ${y2 + 22} ${x2} ${y2}`;
}

function nodeBox(node) {
  const agprs = node.agprs ? ` + ${node.agprs}a` : "";
  const figures = { pointer: "indirect call", undefined: "undefined" }[node.kind]
    ?? `${bound(node.vgprs, node.vgprsExact)}${agprs} VGPRs · ${bound(node.frame, node.frameExact)} B`;
  return svg("g", { class: node.kind + (node.cycle === null ? "" : " cycle"), transform: `translate(${node.x} ${node.y})` },
    svg("title", {}, `${node.name}\n${node.place}`.trim()),
    svg("rect", { width: BOX.width, height: BOX.height, rx: 6 }),
    svg("text", { class: "name", x: 8, y: 16 }, shorten(withoutParameters(node.name), 23)),
    svg("text", { x: 8, y: 31 }, figures));
}
