"use strict";
// The report's data, and the only way in which the page makes elements: from text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { pool, objects } = data;
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const bound = (value, exact) => (exact ? "" : "≥") + value;
const shorten = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (...children) => html("span", { class: "faint" }, children);

/** A sentence from kdlink, with what stands between backticks as code. */
const sentence = (text) =>
  text.split("`").map((part, index) => (index % 2 ? html("code", { title: part }, shorten(part, 90)) : part));

/** A demangled name up to the parenthesis that opens its parameters. */
function withoutParameters(name) {
  let depth = 0;
  for (let at = name.endsWith(")") ? name.length - 1 : 0; at > 0; at--) {
    depth += (name[at] === ")") - (name[at] === "(");
    if (depth === 0) return name.slice(0, at);
  }
  return name;
}

/** A demangled name without the return type that every kernel has. */
const withoutVoid = (name) => name.replace(/^void /, "");

for (const object of objects) {
  object.findingsOf = new Map();
  for (const [kernel, severity, rule, message] of object.findings) {
    if (!object.findingsOf.has(kernel)) object.findingsOf.set(kernel, []);
    object.findingsOf.get(kernel).push({ severity, rule, message: pool[message] });
  }
}

const resources = ([vgprs, agprs, sgprs, scratch, lds, dynamic]) => ({ vgprs, agprs, sgprs, scratch, lds, dynamic });

/** Worst first. */
const kernels = data.kernels.map(([object, symbol, name, waves, limiter, required, allocated, launch, why, pressure, marks], id) => ({
  id,
  object: objects[object],
  symbol: pool[symbol],
  name: withoutVoid(pool[name]),
  waves,
  limiter: pool[limiter],
  required: resources(pool[required]),
  allocated: resources(pool[allocated]),
  launch: pool[launch],
  findings: objects[object].findingsOf.get(symbol) ?? [],
  why,
  pressure: pool[pressure],
  exact: pool[marks][0],
  spills: pool[marks][1],
  hasDynamicLds: pool[marks][2],
}));

function nodeOf(object, id) {
  const [name, own, calls, cycle, place] = object.nodes[id];
  const [kind, vgprs, agprs, frame, vgprsExact, frameExact] = pool[own];
  return {
    id, kind, vgprs, agprs, frame, vgprsExact, frameExact, calls, cycle,
    name: withoutVoid(pool[name]), place: pool[place],
  };
}

function whyOf(kernel) {
  if (!kernel.why) return null;
  const [root, figures, remarks, advice] = kernel.why;
  const link = ([node, own, exact, source]) => ({ node: nodeOf(kernel.object, node ?? root), own, exact, source });
  return {
    root: nodeOf(kernel.object, root),
    figures: figures.map((figure) => {
      const [resource, title, exact, chain, notes] = pool[figure];
      return { resource, title, exact, chain: chain.map(link), notes };
    }),
    remarks: pool[remarks],
    advice: pool[advice],
  };
}

/** What is required, over what is allocated, on a scale that ends at `full`. */
function bar(required, allocated, full) {
  const part = (kind, value) => html("i", { class: kind, style: `width:${(100 * value) / (full || 1)}%` });
  return html("div", { class: "bar" },
    required > allocated ? part("short", required) : part("given", allocated),
    part("", Math.min(required, allocated)));
}
