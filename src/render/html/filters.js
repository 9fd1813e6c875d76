
// Which kernels the list has: by target, by chip, and by words in their own or their callees' names.

const CLOSE_TO_A_WAVE = 8;

const hasFinding = (kernel, severity) => kernel.findings.some((finding) => finding.severity === severity);
/** Its own spills, and those of its worst callee. */
const spilled = ({ spills, calleeSpills }) => (spills ? spills.vgprs + spills.sgprs : 0) + (calleeSpills ? calleeSpills[0] + calleeSpills[1] : 0);

function isCloseToAWave(kernel) {
  const { steps = [], registers } = adviceOf(kernel) ?? {};
  return steps.length === 1 && steps[0].resource === "vgprs" && registers - steps[0].limit <= CLOSE_TO_A_WAVE;
}

const facets = [
  ["errors", "errors", (kernel) => hasFinding(kernel, "error")],
  ["warnings", "warnings", (kernel) => hasFinding(kernel, "warning")],
  ["scratch", "use scratch", ({ required, allocated }) => required.scratch > 0 || allocated.scratch > 0 || required.dynamic],
  ["spills", "spill", (kernel) => spilled(kernel) > 0],
  ["calls", "make calls", (kernel) => kernel.node !== null && callsOf(kernel.object, kernel.node).length > 0],
  ["recursion", "recurse", (kernel) => kernel.recurses],
  ["vgprs", "limited by VGPRs", (kernel) => kernel.limiter === "VGPRs"],
  ["lds", "limited by LDS", (kernel) => kernel.limiter === "LDS"],
  ["close", `within ${CLOSE_TO_A_WAVE} VGPRs of a wave`, isCloseToAWave],
].map(([id, title, test]) => ({ id, title, test })).filter(({ test }) => kernels.some(test));

/** A name that was shortened elsewhere, to any width, falls into words that the whole name and its tag have. */
const wordsOf = (filter) => filter.toLowerCase().split(/[\s…]+|(?=@)/).filter(Boolean);

const mentions = (name, word) => (name.text ??= `${name.whole} ${name.symbol} ${name.short} ${name.tag}`.toLowerCase()).includes(word);

/** The nodes that are named, or that lead to one that is, each with that named node. */
function leadingTo(object, isNamed) {
  if (!object.callers) {
    object.callers = object.nodes.map(() => []);
    object.nodes.forEach((_, id) => callsOf(object, id).forEach((callee) => object.callers[callee].push(id)));
  }
  const found = new Map();
  object.nodes.forEach((_, id) => isNamed(nameOf(object, id)) && found.set(id, id));
  for (const [id, named] of found) for (const caller of object.callers[id]) if (!found.has(caller)) found.set(caller, named);
  return found;
}

/** Gives the name in which a kernel has `word`: its own, a callee's, or null. */
function searchFor(word) {
  const isNamed = remembering((name) => mentions(name, word));
  const leading = remembering((object) => leadingTo(object, isNamed));
  return ({ name, object, node }) => {
    if (isNamed(name)) return name;
    const named = node !== null && callsOf(object, node).length > 0 ? leading(object).get(node) : undefined;
    return named === undefined ? null : nameOf(object, named);
  };
}

function filtered({ filter, target, only }) {
  const tests = [...facets.filter(({ id }) => only.includes(id)).map(({ test }) => test), ...wordsOf(filter).map(searchFor)];
  return kernels.filter((kernel) => (!target || kernel.object.target === target) && tests.every((test) => test(kernel)));
}

/** The callees for whose sake `filter` lets a kernel through. */
const matchingCallees = (kernel, filter) =>
  [...new Set(wordsOf(filter).map((word) => searchFor(word)(kernel)))].filter((name) => name && name !== kernel.name);
