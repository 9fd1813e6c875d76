
// The address holds all that the reader chose, so that a link, a reload and Back show the same page.
// A kernel is named by GPU and symbol, which mean the same on a page that was made again.

const ADDRESS_KEYS = ["gpu", "kernel", "in", "filter", "target", "only", "sort"];

const copiesOf = (gpu, symbol) => kernels.filter((kernel) => kernel.name.symbol === symbol && (!gpu || kernel.object.target === gpu));

/** What an address chooses, with a notice for each part of it that this page lacks. */
function readAddress(hash) {
  const parts = new URLSearchParams(hash.slice(1));
  const notices = [];
  const known = (value, among, what) => {
    if (among.includes(value)) return true;
    if (value) notices.push(["This page has no ", what, " ", html("code", {}, value), ", so the list ignores it."]);
    return false;
  };
  const target = parts.get("target");
  const sort = parts.get("sort") ?? "";
  const sortId = sort.replace(/^-/, "");
  return {
    filter: parts.get("filter") ?? "",
    target: known(target, targets, "target") ? target : "",
    only: (parts.get("only") ?? "").split(",").filter((id) => known(id, facets.map((facet) => facet.id), "filter")),
    sort: known(sortId, columns.map((column) => column.id), "column") ? sortId : "",
    descending: sort.startsWith("-"),
    ...addressedKernel(parts, notices),
    notices,
  };
}

/** `isMissing` means that the address asks for a kernel, and that no other may be shown in its place. */
function addressedKernel(parts, notices) {
  const [gpu, symbol, place] = ["gpu", "kernel", "in"].map((key) => parts.get(key));
  if (symbol === null) {
    const isMissing = [...parts.keys()].some((key) => !ADDRESS_KEYS.includes(key));
    if (isMissing) notices.push("The address names no kernel of this page. Choose one from the list.");
    return { kernel: null, isMissing };
  }
  const copies = copiesOf(gpu, symbol);
  const kernel = copies.find(({ object }) => object.copy === place) ?? copies[0] ?? null;
  if (!kernel) {
    const others = new Set(copiesOf(null, symbol).map(({ object }) => object.target));
    const link = (other) => [" ", html("a", { href: `#${new URLSearchParams({ gpu: other, kernel: symbol })}` }, other)];
    notices.push(["This page has no kernel ", html("code", {}, symbol), gpu && ` for ${gpu}`, ".", others.size > 0 && [" It has one for", [...others].map(link), "."]]);
  } else if (place !== null && kernel.object.copy !== place) {
    notices.push(["This page has no copy of the kernel in ", html("code", {}, place), ". This is another."]);
  }
  return { kernel, isMissing: !kernel };
}

function addressOf({ kernel, filter, target, only, sort, descending }) {
  const parts = {
    gpu: kernel?.object.target,
    kernel: kernel?.name.symbol,
    in: kernel && copiesOf(kernel.object.target, kernel.name.symbol).length > 1 && kernel.object.copy,
    filter,
    target,
    only: only.join(","),
    sort: sort && (descending ? "-" : "") + sort,
  };
  return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
}
