
// What the reader does. Every control changes `chosen`, and the page and its address follow from that.

let chosen;
/** A run of typing, or of moves with the keys, is one step in the history. */
let lastGesture = null;

function showControls() {
  if (byId("filter").value !== chosen.filter) byId("filter").value = chosen.filter;
  byId("target").value = chosen.target;
  byId("count").textContent = `${count(list.kernels.length)} of ${count(kernels.length)}`;
  facets.forEach(({ id, test }, index) => {
    const chip = byId("facets").children[index];
    chip.setAttribute("aria-pressed", chosen.only.includes(id));
    chip.lastChild.textContent = count(list.kernels.filter(test).length);
  });
  byId("head").querySelectorAll("[role=columnheader]").forEach((heading, index) => {
    if (columns[index].id === chosen.sort) heading.setAttribute("aria-sort", chosen.descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
}

function showSelection() {
  list.selected = chosen.isMissing ? null : chosen.kernel ?? list.kernels[0] ?? null;
  const isHidden = list.selected && !list.kernels.includes(list.selected);
  const notices = [...chosen.notices, isHidden && "The filters leave this kernel out of the list."].filter(Boolean);
  byId("notices").replaceChildren(...notices.map((notice) => html("p", {}, notice)));
  showDetail(list.selected, chosen.filter);
}

function followAddress() {
  chosen = readAddress(location.hash);
  lastGesture = null;
  showList(sorted(filtered(chosen), chosen));
  showControls();
  showSelection();
  revealSelected();
  drawRows();
}

function writeAddress(gesture) {
  const address = addressOf(chosen);
  if (address === (location.hash || "#")) return;
  if (gesture && gesture === lastGesture) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  lastGesture = gesture;
}

function select(kernel) {
  chosen = { ...chosen, kernel, isMissing: false, notices: [] };
  showSelection();
  revealSelected();
  drawRows();
}

/** Changes the filters or the order. A kernel that the reader chose stays if the new list has it. Otherwise the top row is shown. */
function arrange(changes, gesture = null) {
  chosen = { ...chosen, ...changes, isMissing: false, notices: [] };
  showList(sorted(filtered(chosen), chosen));
  chosen.kernel = list.kernels.includes(chosen.kernel) ? chosen.kernel : null;
  showControls();
  showSelection();
  drawRows();
  writeAddress(gesture);
}

function heading({ id, title, number }) {
  const click = () => arrange({ sort: id, descending: chosen.sort === id ? !chosen.descending : Boolean(number) });
  return [{ role: "columnheader" }, html("button", { click }, title)];
}

function chip({ id, title }) {
  const click = () => arrange({ only: chosen.only.includes(id) ? chosen.only.filter((other) => other !== id) : [...chosen.only, id] });
  return html("button", { click }, title, " ", faint());
}

function onRowClick({ target }) {
  const kernel = kernelAt(target);
  if (!kernel) return;
  select(kernel);
  writeAddress(null);
}

const hasModifier = (event) => event.altKey || event.ctrlKey || event.metaKey;

function onListKey(event) {
  const isTaken = event.target === byId("target") || (event.target === byId("filter") && ["Home", "End"].includes(event.key));
  const kernel = !isTaken && !hasModifier(event) && kernelAfter(event.key);
  if (!kernel) return;
  event.preventDefault();
  select(kernel);
  // Browsers refuse to change the address as often as a held key repeats.
  if (event.repeat) addEventListener("keyup", onMovesEnd, { once: true });
  else onMovesEnd();
}

const onMovesEnd = () => writeAddress("keys");

function onPageKey(event) {
  if (event.key !== "/" || event.target === byId("filter") || hasModifier(event)) return;
  event.preventDefault();
  byId("filter").focus();
}

function onResize() {
  const { first } = rowsInView();
  const before = list.rowHeight;
  measureRows();
  if (list.rowHeight !== before) table.scrollTop = first * list.rowHeight;
  drawRows();
}

let detailWidth = byId("detail").offsetWidth;

/** Charts are drawn for one width. The new ones keep what the reader has opened and scrolled to. */
function onDetailResize() {
  const detail = byId("detail");
  if (detail.offsetWidth === detailWidth) return;
  detailWidth = detail.offsetWidth;
  const [top, opened] = [detail.scrollTop, [...detail.querySelectorAll("details")].map(({ open }) => open)];
  showDetail(list.selected, chosen.filter);
  detail.querySelectorAll("details").forEach((details, index) => (details.open = opened[index]));
  detail.scrollTop = top;
}

measureColumns();
fill(byId("head"), {}, rowCells(heading));
fill(byId("facets"), {}, facets.map(chip));
fill(byId("target"), { change: ({ target }) => arrange({ target: target.value }) }, targets.map((target) => html("option", {}, target)));
byId("target").hidden = targets.length < 2;
byId("filter").addEventListener("input", ({ target }) => arrange({ filter: target.value }, "typing"));
byId("rows").addEventListener("click", onRowClick);
byId("list").addEventListener("keydown", onListKey);
table.addEventListener("scroll", drawRows);
addEventListener("keydown", onPageKey);
addEventListener("hashchange", followAddress);
// On the way back from another page, a browser may put old values into the controls.
addEventListener("pageshow", showControls);
followAddress();
new ResizeObserver(onResize).observe(table);
addEventListener("resize", onDetailResize);
table.focus({ preventScroll: true });
