
// The table of kernels. Only the rows on the screen exist, so its size does not matter.
//
// Nothing in a row is cut. Each column is as wide as its widest text, and where a row is too narrow
// for all of them, the name and then the figures take more lines. Every row has the same height.

const table = byId("table");
const list = { kernels: [], selected: null, rowHeight: 0 };

/** `cell` gives the attributes and the children of a column's cell. */
function rowCells(cell) {
  const [name, ...figures] = columns.map((column) => {
    const [attributes, ...children] = cell(column);
    const style = column.width ? `width:${column.width}px` : null;
    return html("div", { class: column.number ? "number" : null, style, ...attributes }, children);
  });
  return [name, html("div", { class: "figures", role: "none" }, figures)];
}

/** Lays out a row that nobody sees, for the sake of what `read` says about it. */
function probe(cell, read) {
  const row = html("div", { class: "row probe" }, rowCells(cell));
  byId("rows").append(row);
  const result = read(row);
  row.remove();
  return result;
}

function measureColumns() {
  // All digits are equally wide, which leaves few texts to measure.
  const shapes = (column) => new Set([...new Set(kernels.map(column.text))].map((text) => text.replace(/\d/g, "0")));
  const cell = (column) => [{}, column.text && [html("b", {}, `${column.title} ↓`), [...shapes(column)].map((text) => html("div", {}, text))]];
  probe(cell, (row) => [...row.lastChild.children].forEach((cell, index) => {
    columns[index + 1].width = Math.ceil(cell.getBoundingClientRect().width) + 1;
  }));
  // Two more characters are for the mark of a finding.
  list.nameLength = kernels.reduce((most, { name }) => Math.max(most, name.short.length), 8) + 2;
  table.style.setProperty("--name-length", list.nameLength);
}

function measureRows() {
  const cell = (column) => [{}, column.text ? "0" : html("span", { class: "name" }, "0".repeat(list.nameLength))];
  list.rowHeight = probe(cell, (row) => Math.ceil(row.getBoundingClientRect().height));
  byId("rows").style.height = `${list.kernels.length * list.rowHeight}px`;
}

/** The first row that is wholly on the screen, and how many fit. */
function rowsInView() {
  const first = Math.ceil((table.scrollTop - 1) / list.rowHeight);
  const end = Math.floor((table.scrollTop + 1 + table.clientHeight - byId("head").offsetHeight) / list.rowHeight);
  return { first: Math.max(0, first), size: Math.max(1, end - first) };
}

function drawRows() {
  const { first, size } = rowsInView();
  const start = Math.max(0, first - 5);
  const rows = list.kernels.slice(start, first + size + 5).map((kernel, offset) =>
    html("div", {
      class: "row", role: "row", style: `top:${(start + offset) * list.rowHeight}px;height:${list.rowHeight}px`,
      id: kernel === list.selected ? "selected" : null,
      "aria-rowindex": start + offset + 2, "aria-selected": kernel === list.selected,
    }, rowCells((column) => [{ role: "gridcell" }, column.cell(kernel)])));
  byId("rows").replaceChildren(...rows);
  if (!list.kernels.length) byId("rows").append(html("p", { class: "empty" }, "No kernel matches."));
}

function showList(kernels) {
  list.kernels = kernels;
  table.setAttribute("aria-rowcount", kernels.length + 1);
  measureRows();
  table.scrollTop = 0;
}

/** Scrolls no further than it takes to show the selected row. */
function revealSelected() {
  const index = list.kernels.indexOf(list.selected);
  if (index < 0) return;
  const top = index * list.rowHeight;
  const room = table.clientHeight - byId("head").offsetHeight;
  table.scrollTop = Math.min(top, Math.max(table.scrollTop, top + list.rowHeight - room));
}

function kernelAt(element) {
  const row = element.closest("[aria-rowindex]");
  return row && list.kernels[row.getAttribute("aria-rowindex") - 2];
}

/** The kernel that a key moves to. From a selection that is out of sight, it starts at what is in sight. */
function kernelAfter(key) {
  const { first, size } = rowsInView();
  const last = list.kernels.length - 1;
  const at = list.kernels.indexOf(list.selected);
  const isInView = at >= first && at < first + size;
  const [above, below] = isInView ? [at, at] : [first - 1, first + size];
  const to = { ArrowDown: above + 1, ArrowUp: below - 1, PageDown: above + size, PageUp: below - size, Home: 0, End: last }[key];
  return to === undefined ? undefined : list.kernels[Math.max(0, Math.min(last, to))];
}
