
// Everything about the selected kernel.

const SHOWN_FINDINGS = 20;

const card = (title, aside, ...children) =>
  html("div", { class: "card" }, title && html("h3", {}, title, faint(aside)), children);
const bullets = (items) => items.length > 0 && html("ul", {}, items.map((item) => html("li", {}, item)));
const shownOf = ({ length }) => length > SHOWN_FINDINGS && `the first ${SHOWN_FINDINGS} of ${count(length)}`;
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function showDetail(kernel, filter) {
  const failures = data.failures.length > 0 && card("Not read", shownOf(data.failures), bullets(data.failures.slice(0, SHOWN_FINDINGS)));
  const cards = kernel ? kernelCards(kernel, filter) : card("No kernel is selected");
  byId("detail").replaceChildren();
  fill(byId("detail"), {}, [failures, cards]).scrollTop = 0;
}

function kernelCards(kernel, filter) {
  const { object, name } = kernel;
  const callees = matchingCallees(kernel, filter);
  const why = whyOf(kernel);
  const findings = [...kernel.findings, ...(object.findingsOf.get(null) ?? [])];
  const swatch = (colour, text) => html("span", { class: "swatch", style: `--colour:var(--${colour})` }, text);
  return [
    card(null, null,
      html("h2", { class: "name" }, name.short),
      html("p", { class: "faint" }, [object.place, kernel.launch, why?.root.place].filter(Boolean).join(" · ")),
      callees.map((callee) => html("p", {}, faint("The filter finds its callee "), functionName(callee))),
      name.symbol !== name.short && html("details", { class: "faint" }, html("summary", {}, "Whole name and symbol"),
        [...new Set([name.whole, name.symbol])].map((text) => html("p", {}, html("code", {}, text))))),
    why && [
      why.isBrief && card("In brief", "", html("p", {},
        "So many kernels share this call graph that only the functions which decide its figures are named. For the rest, run ", commandFor(kernel))),
      card("Required against allocated", "open a row for its call chain", why.figures.map((figure) => figureRow(kernel, why, figure)),
        (kernel.spills || kernel.calleeSpills) && html("p", { id: "spills" }, html("b", {}, "Spills: "), sentence(spillsText(kernel)))),
      card("Occupancy", `${kernel.waves} of ${why.advice.maxWaves} waves per SIMD`, occupancyChart(kernel, why.advice), adviceText(kernel, why.advice)),
      why.root.calls.length > 0 && card("Call graph",
        [swatch("registers", "decides the registers"), swatch("stack", "deepest stack"), swatch("cycle", "in a cycle")],
        callGraph(object, why),
        why.remarks.map(([headline, notes]) => [html("p", {}, sentence(capitalised(headline))), bullets(notes.map(sentence))])),
      pressureCard(kernel, why),
    ],
    findings.length > 0 && card("Findings", shownOf(findings),
      findings.slice(0, SHOWN_FINDINGS).map(({ severity, rule, message }) => [
        html("p", {}, html("b", { class: severity }, severity), " ", faint(rule)),
        html("pre", {}, message),
      ])),
  ];
}

function figureRow(kernel, why, { resource, title, exact, chain, notes }) {
  const [required, allocated] = [kernel.required[resource], kernel.allocated[resource]];
  const dynamic = (side) => ((resource === "scratch" && side.dynamic) || (resource === "lds" && kernel.hasDynamicLds) ? "+" : "");
  const heaviest = chain.reduce((most, link) => (link.own > most.own ? link : most), chain[0])?.node;
  const links = chain.map(({ node, own, exact, source }, index) =>
    html("p", { class: "link" },
      html("b", {}, own !== null && bound(own, exact)), index > 0 && "→ ",
      functionName(node.name), " ",
      faint([node.place, source && `from ${source}`].filter(Boolean).join(" · "))));
  return html("details", { class: "figure" },
    html("summary", {},
      html("span", {}, title),
      bar(required, allocated, Math.max(required, allocated)),
      html("span", { class: required > allocated ? "number error" : "number" },
        html("b", {}, bound(count(required), exact), dynamic(kernel.required)),
        faint(` / ${count(allocated)}`, dynamic(kernel.allocated))),
      heaviest && (heaviest.id === why.root.id ? faint("the kernel itself") : functionName(heaviest.name))),
    html("div", {}, links, notes.map((note) => html("p", {}, sentence(note))), !links.length && !notes.length && faint("Nothing uses any.")));
}

function adviceText(kernel, { message, steps, verdict }) {
  const cuts = (way) => bullets(way.map(([cut, pressure]) => [sentence(cut), pressure.map((line) => html("p", { class: "faint" }, line))]));
  return [
    html("p", {}, capitalised(message)),
    bullets(steps.map((step) => [
      html("b", {}, step.message),
      step.ways.map((way, index) => [step.ways.length > 1 && html("p", { class: "faint" }, index ? "or" : "either"), cuts(way)]),
      step.notes.map((note) => html("p", { class: "faint" }, sentence(note))),
    ])),
    verdict && [
      html("p", { id: "verdict" }, html("b", {}, "Verdict: "), sentence(verdict[0]), verdict[2] === "not-worked-out" && ["; run ", commandFor(kernel)]),
      bullets(verdict[1].map(sentence)),
    ],
  ];
}

/** A kernel whose VGPRs cost it nothing gets no plot, and needs no word about that. */
function pressureCard(kernel, why) {
  const node = kernel.spills?.vgprs && why.root.pressure ? why.root : why.figures[0].chain.at(-1)?.node;
  const { pressure } = node ?? {};
  if (pressure) {
    const name = node.id === why.root.id ? "the kernel" : functionName(node.name);
    return card("Register pressure", ["in ", name, `: at most ${pressure.peak} live`], pressureChart(pressure, why.advice));
  }
  if (!node || !(why.advice.goal || spilled(kernel))) return null;
  return card("Register pressure", "not plotted", html("p", {},
    "A page plots only its worst kernels and those that spill most, and only from machine code. For this one, run ", commandFor(kernel)));
}

const commandFor = ({ object, name }) => html("code", {}, `kdlink why --format html --target ${object.target} FILE ${name.tag}`);
