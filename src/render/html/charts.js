
// Occupancy against registers, and register pressure along a function's code.

/** Axes from zero to the last of each list of ticks. */
function chart(label, height, xTicks, yTicks) {
  // A chart is drawn at about the size that it is shown, so that its numbers stay legible.
  const width = Math.max(280, byId("detail").clientWidth - 30);
  const [left, right, top, bottom] = [30, 22, 18, 34];
  const x = (value) => left + ((width - left - right) * value) / (xTicks.at(-1) || 1);
  const y = (value) => height - bottom - ((height - top - bottom) * value) / (yTicks.at(-1) || 1);
  let labelled = -Infinity;
  const spaced = xTicks.filter((tick) => x(tick) - labelled > 24 && (labelled = x(tick)));
  const element = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    yTicks.map((tick) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, String(tick)),
    ]),
    spaced.map((tick) => svg("text", { x: x(tick), y: y(0) + 14, "text-anchor": "middle" }, count(tick))),
    svg("text", { x: width / 2, y: height - 4, "text-anchor": "middle" }, label));
  return { element, width, x, y, add: (...children) => fill(element, {}, children) };
}

/** A line that holds each value up to its end. */
const stairPath = ({ x, y }, stairs) =>
  `M${x(0)} ${y(stairs[0][1])}` + stairs.map(([end, value]) => `V${y(value)}H${x(end)}`).join("");

function addStairs(plot, stairs) {
  const path = stairPath(plot, stairs);
  plot.add(
    svg("path", { class: "area", d: `${path}V${plot.y(0)}H${plot.x(0)}Z` }),
    svg("path", { class: "curve", d: path }));
}

function evenTicks(most, wanted) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(most / wanted)));
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

function occupancyChart(kernel, advice) {
  const { stairs, otherwise, registers } = advice;
  const ends = stairs.map(([end]) => end);
  if (registers > ends.at(-1)) ends.push(registers);
  const plot = chart("waves per SIMD against vector registers per lane", 170, [0, ...ends], evenTicks(advice.maxWaves, 5));
  const { x, y } = plot;
  if (otherwise < stairs[0][1]) plot.add(svg("path", { class: "ghost", d: stairPath(plot, stairs) }));
  addStairs(plot, stairs.map(([end, waves]) => [end, Math.min(waves, otherwise)]));

  const mark = (kind, at, waves, text, rise) => {
    const flip = x(at) > plot.width - 16 - 6.5 * text.length;
    plot.add(
      svg("line", { class: kind, x1: x(at), x2: x(at), y1: y(0), y2: y(waves) }),
      svg("circle", { class: kind, cx: x(at), cy: y(waves), r: 5.5 }),
      svg("text", { class: kind, x: x(at) + (flip ? -8 : 8), y: Math.max(10, y(waves) - rise), "text-anchor": flip ? "end" : "start" }, text));
  };
  const limit = advice.steps.find((step) => step.resource === "vgprs")?.limit;
  if (limit) {
    const waves = Math.min(advice.nextWaves, stairs.find(([end]) => end >= limit)[1]);
    mark("goal", limit, waves, `${waves} waves at ${limit}`, 12);
  }
  const isRounded = registers > kernel.required.vgprs + kernel.required.agprs;
  mark("here", registers, kernel.waves, `this kernel: ${registers}${isRounded ? ", rounded up" : ""}`, 5);
  return plot.element;
}

/** `goal` is the count that gains a wave, if this function is in the way. */
function pressureChart({ allocated, profile, instructions }, { goal, steps }) {
  const ticks = [0, 1, 2, 3, 4].map((quarter) => Math.round((instructions * quarter) / 4));
  const plot = chart("live VGPRs along the instructions", 140, ticks, evenTicks(Math.max(allocated, ...profile, 1), 4));
  const { x, y } = plot;
  addStairs(plot, profile.map((live, index) => [((index + 1) * instructions) / profile.length, live]));
  const level = (kind, value, text, at, anchor) => plot.add(
    svg("line", { class: kind, x1: x(0), x2: x(instructions), y1: y(value), y2: y(value) }),
    svg("text", { class: kind, x: x(at), y: y(value) - 4, "text-anchor": anchor }, text));
  level("here", allocated, `allocated ${allocated}`, instructions, "end");
  if (goal) level("goal", goal, `${goal} gains a wave${steps.length > 1 ? ", with the other steps" : ""}`, 0, "start");
  return plot.element;
}
