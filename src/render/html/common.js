"use strict";
// The report's data, and the only way in which the page makes elements: from text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { objects } = data;
const names = data.names.map(([symbol, whole, short, tag]) => ({ symbol, whole: whole ?? symbol, short: short ?? whole ?? symbol, tag }));
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const bound = (value, exact) => (exact ? "" : "≥") + value;

/** `compute`, which runs once for each argument. */
function remembering(compute) {
  const results = new Map();
  return (key) => (results.has(key) ? results : results.set(key, compute(key))).get(key);
}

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

/** A short name, which a click turns into the whole one. */
function functionName({ short, whole }) {
  if (short === whole) return html("code", {}, whole);
  const click = (event) => {
    // In a summary, the click would also open or close its details.
    event.preventDefault();
    const wasWhole = button.getAttribute("aria-expanded") === "true";
    button.setAttribute("aria-expanded", !wasWhole);
    button.textContent = wasWhole ? short : whole;
  };
  const button = html("button", { class: "name", "aria-expanded": false, click }, short);
  return button;
}

let byWholeName;

/** A sentence from kdlink, with what stands between backticks as code. */
function sentence(text) {
  byWholeName ??= new Map(names.map((name) => [name.whole, name]));
  const code = (part) => functionName(byWholeName.get(part) ?? { short: part, whole: part });
  return text.split("`").map((part, index) => (index % 2 ? code(part) : part));
}

const targets = [...new Set(objects.map((object) => object.target))].sort(new Intl.Collator("en", { numeric: true }).compare);

const seenCopies = new Map();
for (const object of objects) {
  // Files of one name in different folders are told apart by their order.
  const key = `${object.target} ${object.copy}`;
  const earlier = seenCopies.get(key) ?? 0;
  seenCopies.set(key, earlier + 1);
  if (earlier) object.copy += ` (${earlier + 1})`;
  object.pool = object.pool.map((number) => data.pool[number]);
  object.names = object.names.map((number) => names[number]);
  object.findingsOf = new Map();
  for (const [kernel, severity, rule, message] of object.findings) {
    if (!object.findingsOf.has(kernel)) object.findingsOf.set(kernel, []);
    object.findingsOf.get(kernel).push({ severity, rule, message: object.pool[message] });
  }
}

const resources = ([vgprs, agprs, sgprs, scratch, lds, dynamic]) => ({ vgprs, agprs, sgprs, scratch, lds, dynamic });

/** Worst first. */
const kernels = data.ranked.map(([objectNumber, number]) => {
  const object = objects[objectNumber];
  const { pool } = object;
  const [name, waves, limiter, required, allocated, launch, why, marks] = object.kernels[number];
  const [exact, spills, hasDynamicLds, recurses, calleeSpills] = pool[marks];
  return {
    object, waves, why, exact, spills, hasDynamicLds, recurses, calleeSpills,
    name: object.names[name],
    limiter: pool[limiter],
    required: resources(pool[required]),
    allocated: resources(pool[allocated]),
    launch: pool[launch],
    findings: object.findingsOf.get(name) ?? [],
    node: why?.[0] ?? null,
  };
});

const nameOf = (object, id) => object.names[object.nodes[id][0]];
const callsOf = (object, id) => object.nodes[id][2];
const adviceOf = ({ object, why }) => (why ? readAdvice(object.pool[why[3]]) : null);

const readAdvice = remembering(([maxWaves, registers, stairs, otherwise, nextWaves, message, steps, goal, verdict]) => {
  const step = ([resource, limit, message, ways, notes]) => ({ resource, limit, message, ways, notes });
  return { maxWaves, registers, stairs, otherwise, nextWaves, message, steps: steps.map(step), goal, verdict };
});

/** `hops` has the node's part in the chains behind VGPRs, AGPRs, SGPRs and scratch. */
function nodeOf(object, id) {
  const [name, figures, calls, next, cycle, place, pressure] = object.nodes[id];
  const [kind, parts] = object.pool[figures];
  const hops = parts.map(([own, exact, source], figure) => ({ own, exact, source, next: next?.[figure] ?? null }));
  return { id, kind, hops, calls, cycle, name: object.names[name], place: object.pool[place], pressure: object.pool[pressure] };
}

function chainOf(object, start, figure) {
  const chain = [];
  for (let id = figure === null ? null : start; id !== null; id = chain.at(-1).next) {
    const node = nodeOf(object, id);
    chain.push({ node, ...node.hops[figure] });
  }
  return chain;
}

function whyOf(kernel) {
  if (!kernel.why) return null;
  const { object } = kernel;
  const [root, figures, remarksNumber] = kernel.why;
  const [remarks, isBrief] = object.pool[remarksNumber];
  return {
    root: nodeOf(object, root),
    figures: figures.map((number) => {
      const [resource, title, exact, figure, notes] = object.pool[number];
      return { resource, title, exact, chain: chainOf(object, root, figure), notes };
    }),
    remarks,
    isBrief,
    advice: adviceOf(kernel),
  };
}

/** What is required, over what is allocated, on a scale that ends at `full`. */
function bar(required, allocated, full) {
  const part = (kind, value) => html("i", { class: kind, style: `width:${(100 * value) / (full || 1)}%` });
  return html("div", { class: "bar" },
    required > allocated ? part("short", required) : part("given", allocated),
    part("", Math.min(required, allocated)));
}
