
// The columns of the table. Each has a `key` to sort by and a `cell`, and its `text` sets its width.

function figureColumn(id, title) {
  const sides = ({ required, allocated, exact, hasDynamicLds }) => {
    const plus = (side) => ((id === "scratch" && side.dynamic) || (id === "lds" && hasDynamicLds) ? "+" : "");
    const [needs, has] = [bound(required[id], exact[id] !== false) + plus(required), allocated[id] + plus(allocated)];
    return [needs, needs === has ? "" : ` / ${has}`];
  };
  const cell = (kernel) => {
    const [needs, has] = sides(kernel);
    if (needs === "0" && !has) return faint("–");
    return html("span", { class: kernel.required[id] > kernel.allocated[id] ? "error" : null }, needs, faint(has));
  };
  // As `--sort` does. AGPRs are the exception, since a descriptor's rounding looks like some.
  const key = ({ required, allocated }) => Math.max(required[id], id === "agprs" ? 0 : allocated[id]);
  return { id, title, number: true, key, cell, text: (kernel) => sides(kernel).join("") };
}

function spillsText({ spills, calleeSpills }) {
  const own = spills ? `${spills.vgprs} VGPRs and ${spills.sgprs} SGPRs in the kernel itself` : "the kernel's note has no counts";
  if (!calleeSpills) return own;
  const [vgprs, sgprs, callee] = calleeSpills;
  return `${own}; up to ${vgprs} VGPRs and ${sgprs} SGPRs in a callee, the most in \`${callee}\``;
}

function spillsCell(kernel) {
  if (!spilled(kernel)) return faint(kernel.spills ? "–" : "?");
  return html("span", { title: spillsText(kernel) }, spilled(kernel));
}

function nameCell(kernel) {
  const severity = ["error", "warning"].find((severity) => hasFinding(kernel, severity));
  const mark = severity && html("span", { class: severity, title: severity }, severity === "error" ? "● " : "▲ ");
  return html("span", { class: "name", title: kernel.name.whole }, mark, kernel.name.short);
}

function wavesCell(kernel) {
  const most = adviceOf(kernel)?.maxWaves ?? kernel.waves;
  return html("div", { class: "waves" }, html("b", {}, kernel.waves), bar(kernel.waves, most, most));
}

const wordColumn = (id, title, text, key = text) => ({ id, title, text, key, cell: (kernel) => faint(text(kernel)) });

const columns = [
  { id: "name", title: "Kernel", key: (kernel) => kernel.name.whole, cell: nameCell },
  targets.length > 1 && wordColumn("target", "Target", ({ object }) => object.target, ({ object }) => targets.indexOf(object.target)),
  figureColumn("vgprs", "VGPRs"),
  kernels.some(({ required }) => required.agprs) && figureColumn("agprs", "AGPRs"),
  figureColumn("sgprs", "SGPRs"),
  figureColumn("scratch", "Scratch"),
  figureColumn("lds", "LDS"),
  kernels.some(spilled) && { id: "spills", title: "Spills", number: true, key: spilled, cell: spillsCell, text: (kernel) => `${spilled(kernel)}` },
  { id: "waves", title: "Waves", key: (kernel) => kernel.waves, cell: wavesCell, text: () => "" },
  wordColumn("limiter", "Limited by", (kernel) => kernel.limiter),
].filter(Boolean);

function sorted(list, { sort, descending }) {
  const key = columns.find(({ id }) => id === sort)?.key;
  const sign = descending ? -1 : 1;
  return key ? list.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b)))) : list;
}
