
// Everything about the selected kernel.

const SHOWN_FINDINGS = 20;

const card = (title, aside, ...children) =>
  html("div", { class: "card" }, title && html("h3", {}, title, faint(aside)), children);
const bullets = (items) => items.length > 0 && html("ul", {}, items.map((item) => html("li", {}, item)));
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function showDetail(kernel) {
  const failures = data.failures.length > 0 && card("Not read", "", bullets(data.failures.slice(0, SHOWN_FINDINGS)));
  const cards = kernel ? kernelCards(kernel) : card("No kernel is selected");
  byId("detail").replaceChildren();
  fill(byId("detail"), {}, [failures, cards]).scrollTop = 0;
}

function kernelCards(kernel) {
  const { object } = kernel;
  const why = whyOf(kernel);
  const findings = [...kernel.findings, ...(object.findingsOf.get(null) ?? [])];
  const swatch = (colour, text) => html("span", { class: "swatch", style: `--colour:var(--${colour})` }, text);
  return [
    card(null, null,
      html("h2", { class: "name" }, withoutParameters(kernel.name)),
      html("p", { class: "faint" }, [object.place, kernel.launch, why?.root.place].filter(Boolean).join(" · ")),
      kernel.symbol !== kernel.name && html("details", { class: "faint" }, html("summary", {}, "Signature and symbol"),
        [kernel.name, kernel.symbol].map((name) => html("p", {}, html("code", {}, name))))),
    why && [
      card("Required against allocated", "open a row for its call chain", why.figures.map((figure) => figureRow(kernel, why, figure))),
      card("Occupancy", `${kernel.waves} of ${why.advice.maxWaves} waves per SIMD`, occupancyChart(kernel, why.advice), adviceText(why.advice)),
      why.root.calls.length > 0 && card("Call graph",
        [swatch("registers", "decides the registers"), swatch("stack", "deepest stack"), swatch("cycle", "in a cycle")],
        callGraph(object, why),
        why.remarks.map(([headline, notes]) => [html("p", {}, sentence(capitalised(headline))), bullets(notes.map(sentence))])),
      pressureCard(kernel, why),
    ],
    findings.length > 0 && card("Findings", findings.length > SHOWN_FINDINGS && `the first of ${count(findings.length)}`,
      findings.slice(0, SHOWN_FINDINGS).map(({ severity, rule, message }) => [
        html("p", {}, html("b", { class: severity }, severity), " ", faint(rule)),
        html("pre", {}, message),
      ])),
  ];
}

function figureRow(kernel, why, { resource, title, exact, chain, notes }) {
  const [required, allocated] = [kernel.required[resource], kernel.allocated[resource]];
  const dynamic = (side) => (resource === "scratch" && side.dynamic ? "+" : "");
  const heaviest = chain.reduce((most, link) => (link.own > most.own ? link : most), chain[0])?.node;
  const links = chain.map(({ node, own, exact, source }, index) =>
    html("p", { class: "link" },
      html("b", {}, own !== null && bound(own, exact)), index > 0 && "→ ",
      html("code", { title: node.name }, shorten(node.name, 90)), " ",
      faint([node.place, source && `from ${source}`].filter(Boolean).join(" · "))));
  return html("details", { class: "figure" },
    html("summary", {},
      html("span", {}, title),
      bar(required, allocated, Math.max(required, allocated)),
      html("span", { class: required > allocated ? "number error" : "number" },
        html("b", {}, bound(count(required), exact), dynamic(kernel.required)),
        faint(` / ${count(allocated)}`, dynamic(kernel.allocated))),
      heaviest && (heaviest.id === why.root.id ? faint("the kernel itself") : html("code", { title: heaviest.name }, heaviest.name))),
    html("div", {}, links, notes.map((note) => html("p", {}, sentence(note))), !links.length && !notes.length && faint("Nothing uses any.")));
}

function adviceText({ message, steps }) {
  const cuts = (way) => bullets(way.map(([cut, pressure]) => [sentence(cut), pressure.map((line) => html("p", { class: "faint" }, line))]));
  return [
    html("p", {}, capitalised(message)),
    bullets(steps.map((step) => [
      html("b", {}, step.message),
      step.ways.map((way, index) => [step.ways.length > 1 && html("p", { class: "faint" }, index ? "or" : "either"), cuts(way)]),
      step.notes.map((note) => html("p", { class: "faint" }, sentence(note))),
    ])),
  ];
}

function pressureCard({ pressure }, why) {
  if (!pressure) return null;
  const { node } = why.figures[0].chain.at(-1);
  const name = node.id === why.root.id ? "the kernel" : html("code", {}, shorten(withoutParameters(node.name), 40));
  return card("Register pressure", ["in ", name, `: at most ${pressure.peak} live, would pack into ${pressure.packed}`],
    pressureChart(pressure, why.advice));
}
