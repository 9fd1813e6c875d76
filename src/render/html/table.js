
// The table of kernels. Only the rows on the screen exist, so its size does not matter.

const ROW_HEIGHT = 28;
const table = byId("table");
const view = { kernels, selected: null, column: null, descending: false, facets: new Set() };

const hasFinding = (kernel, severity) => kernel.findings.some((finding) => finding.severity === severity);
const adviceOf = (kernel) => (kernel.why ? pool[kernel.why[3]] : null);

function figureColumn(title, resource, width) {
  const cell = ({ required, allocated, exact, hasDynamicLds }) => {
    const plus = (side) => ((resource === "scratch" && side.dynamic) || (resource === "lds" && hasDynamicLds) ? "+" : "");
    const [needs, has] = [bound(required[resource], exact[resource] !== false) + plus(required), allocated[resource] + plus(allocated)];
    if (needs === "0" && has === "0") return faint("–");
    return html("span", { class: required[resource] > allocated[resource] ? "error" : null }, needs, needs !== has && faint(` / ${has}`));
  };
  const unused = kernels.every(({ required }) => !required[resource]) && resource === "agprs";
  // Where the need is only a lower bound, the descriptor has the figure.
  const key = ({ required, allocated, exact }) => Math.max(required[resource], exact[resource] === false ? allocated[resource] : 0);
  return unused ? [] : { title, width, number: true, key, cell };
}

const spilled = ({ spills }) => (spills ? spills.vgprs + spills.sgprs : 0);

function spillsCell(kernel) {
  if (!spilled(kernel)) return faint(kernel.spills ? "–" : "?");
  return html("span", { title: `${kernel.spills.vgprs} VGPRs and ${kernel.spills.sgprs} SGPRs, in the kernel itself` }, spilled(kernel));
}

function nameCell(kernel) {
  const severity = ["error", "warning"].find((severity) => hasFinding(kernel, severity));
  const mark = severity && html("span", { class: severity, title: severity }, severity === "error" ? "● " : "▲ ");
  return html("span", { class: "name", title: kernel.name }, mark, shorten(withoutParameters(kernel.name), 200));
}

function wavesCell(kernel) {
  const most = adviceOf(kernel)?.maxWaves ?? kernel.waves;
  return html("div", { class: "waves" }, html("b", {}, kernel.waves), bar(kernel.waves, most, most));
}

const targets = [...new Set(objects.map((object) => object.target))].sort(new Intl.Collator("en", { numeric: true }).compare);
const columns = [
  { title: "Kernel", key: (kernel) => kernel.name, cell: nameCell },
  targets.length > 1 ? { title: "Target", width: 52, key: (kernel) => targets.indexOf(kernel.object.target), cell: ({ object }) => html("span", { class: "faint", title: object.target }, object.target) } : [],
  figureColumn("VGPRs", "vgprs", 62),
  figureColumn("AGPRs", "agprs", 58),
  figureColumn("SGPRs", "sgprs", 62),
  figureColumn("Scratch", "scratch", 66),
  figureColumn("LDS", "lds", 44),
  kernels.some(spilled) ? { title: "Spills", width: 44, number: true, key: spilled, cell: spillsCell } : [],
  { title: "Waves", width: 52, key: (kernel) => kernel.waves, cell: wavesCell },
  { title: "Limited by", width: 66, key: (kernel) => kernel.limiter, cell: (kernel) => faint(kernel.limiter) },
].flat();

const CLOSE_TO_A_WAVE = 8;
const facets = {
  "errors": (kernel) => hasFinding(kernel, "error"),
  "warnings": (kernel) => hasFinding(kernel, "warning"),
  "use scratch": ({ required, allocated }) => required.scratch > 0 || allocated.scratch > 0 || required.dynamic,
  "spill": (kernel) => spilled(kernel) > 0,
  "make calls": (kernel) => kernel.why && nodeOf(kernel.object, kernel.why[0]).calls.length > 0,
  "limited by VGPRs": (kernel) => kernel.limiter === "VGPRs",
  "limited by LDS": (kernel) => kernel.limiter === "LDS",
  [`within ${CLOSE_TO_A_WAVE} VGPRs of a wave`]: (kernel) => {
    const steps = adviceOf(kernel)?.steps ?? [];
    return steps.length === 1 && steps[0].resource === "vgprs" && adviceOf(kernel).registers - steps[0].limit <= CLOSE_TO_A_WAVE;
  },
};

function drawRows() {
  const first = Math.max(0, Math.floor(table.scrollTop / ROW_HEIGHT) - 5);
  const visible = view.kernels.slice(first, first + Math.ceil(table.clientHeight / ROW_HEIGHT) + 10);
  byId("rows").replaceChildren(...visible.map((kernel, index) =>
    html("div", {
      class: "row", role: "row", style: `top:${(first + index) * ROW_HEIGHT}px`,
      "aria-rowindex": first + index + 2, "aria-selected": kernel === view.selected, click: () => select(kernel),
    }, columns.map((column) => html("div", { role: "gridcell", class: column.number ? "number" : null }, column.cell(kernel))))));
  if (!visible.length) byId("rows").append(html("p", { class: "empty" }, "No kernel matches."));
}

function select(kernel) {
  view.selected = kernel;
  if (kernel) history.replaceState(null, "", `#${kernel.id}`);
  showDetail(kernel);
  drawRows();
}

function reveal(kernel) {
  const top = view.kernels.indexOf(kernel) * ROW_HEIGHT;
  table.scrollTop = Math.min(top, Math.max(table.scrollTop, top + 2 * ROW_HEIGHT - table.clientHeight));
  select(kernel);
}

/** Applies the filters and the order. */
function update() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const target = byId("target").value;
  const tests = [...view.facets].map((name) => facets[name]);
  const mentions = (kernel, word) => (kernel.text ??= `${kernel.name} ${kernel.symbol}`.toLowerCase()).includes(word);
  view.kernels = kernels.filter((kernel) =>
    (!target || kernel.object.target === target) && tests.every((test) => test(kernel)) && words.every((word) => mentions(kernel, word)));
  if (view.column) {
    const [{ key }, sign] = [view.column, view.descending ? -1 : 1];
    view.kernels.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
  }
  byId("count").textContent = `${count(view.kernels.length)} of ${count(kernels.length)}`;
  byId("rows").style.height = `${view.kernels.length * ROW_HEIGHT}px`;
  table.setAttribute("aria-rowcount", view.kernels.length + 1);
  table.scrollTop = 0;
  select(view.kernels.includes(view.selected) ? view.selected : view.kernels[0]);
}

function heading(column) {
  const cell = html("div", { role: "columnheader", class: column.number ? "number" : null });
  const click = () => {
    view.descending = view.column === column ? !view.descending : Boolean(column.number);
    view.column = column;
    for (const other of byId("head").children) other.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    update();
  };
  return fill(cell, {}, [html("button", { click }, column.title)]);
}

function facetButton([name, test]) {
  const total = kernels.filter(test).length;
  const click = ({ currentTarget }) => {
    if (!view.facets.delete(name)) view.facets.add(name);
    currentTarget.setAttribute("aria-pressed", view.facets.has(name));
    update();
  };
  return total > 0 && html("button", { "aria-pressed": false, click }, name, " ", faint(count(total)));
}

function onKey(event) {
  const page = Math.floor(table.clientHeight / ROW_HEIGHT) - 1;
  const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page }[event.key];
  if (event.key === "/" && event.target !== byId("filter")) byId("filter").focus();
  else if (move && view.kernels.length && [document.body, table, byId("filter")].includes(event.target)) {
    reveal(view.kernels[Math.max(0, Math.min(view.kernels.length - 1, view.kernels.indexOf(view.selected) + move))]);
  } else return;
  event.preventDefault();
}

const linked = kernels[location.hash.slice(1)];
table.style.setProperty("--columns", columns.slice(1).map((column) => `${column.width}px`).join(" "));
fill(byId("head"), {}, columns.map(heading));
fill(byId("facets"), {}, Object.entries(facets).map(facetButton));
fill(byId("target"), { change: update }, targets.map((target) => html("option", {}, target))).hidden = targets.length < 2;
fill(byId("filter"), { input: update }, []);
fill(table, { scroll: drawRows }, []);
addEventListener("resize", drawRows);
addEventListener("keydown", onKey);
update();
if (linked?.id) reveal(linked);
