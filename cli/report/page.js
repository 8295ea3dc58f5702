"use strict";
// Text from the model only ever enters the page through `append`, which does not parse it.

const report = JSON.parse(document.getElementById("data").textContent);
const steps = report.steps;
const timed = steps.filter((step) => step.ms !== undefined);
const totalMs = timed.reduce((sum, step) => sum + step.ms, 0);
const slowestMs = largest(timed.map((step) => step.ms));
const kinds = [...new Set(steps.map((step) => step.kind))];
const palette = ["#2f6fde", "#e8833a", "#2fa37a", "#b052c9", "#d9485f", "#1fa5c4", "#9a8c2c"];
const rowHeight = 24;
const rows = [];

function largest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number), 0);
}

function colourOf(kind) {
  return palette[kinds.indexOf(kind) % palette.length];
}

function byId(id) {
  return document.getElementById(id);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}

function html(tag, attributes = {}, children = []) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, children = []) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function definitions(pairs) {
  return pairs
    .filter(([, value]) => value)
    .map(([name, value]) => html("div", {}, [html("dt", {}, [name]), html("dd", {}, [value])]));
}

function rounded(number) {
  return String(Number(number.toPrecision(3)));
}

function withPrefix(number, unit) {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 5);
  return `${rounded(number / 1000 ** power)} ${["", "k", "M", "G", "T", "P"][power]}${unit}`;
}

function duration(ms) {
  if (ms === undefined) return "";
  return ms < 1 ? `${rounded(1000 * ms)} µs` : `${rounded(ms)} ms`;
}

function aboveRoofline(step) {
  return step.floor_ms ? `${(step.ms / step.floor_ms).toFixed(1)}×` : "";
}

// Charts.

function linearAxis(most, label) {
  const power = 10 ** Math.floor(Math.log10((most || 1) / 4));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power * 5 >= most);
  const count = Math.max(Math.ceil(most / gap), 1);
  const ticks = Array.from({ length: count + 1 }, (_, i) => i * gap);
  return { ticks, label, share: (value) => value / (count * gap) };
}

function logAxis(values, label) {
  const low = Math.floor(Math.log10(1 / largest(values.map((value) => 1 / value))));
  const high = Math.max(Math.ceil(Math.log10(largest(values))), low + 1);
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, label, share: (value) => (Math.log10(value) - low) / (high - low) };
}

function addCard(title, caption) {
  const picture = svg("svg", { viewBox: "0 0 400 200", role: "img", "aria-label": title });
  const parts = [html("h2", {}, [title]), picture, html("p", {}, [caption])];
  byId("charts").append(html("section", {}, parts));
  return picture;
}

function addChart(title, caption, across, up) {
  const picture = addCard(title, caption);
  const x = (value) => 76 + 300 * across.share(value);
  const y = (value) => 178 - 166 * up.share(value);
  for (const tick of across.ticks) {
    picture.append(svg("text", { x: x(tick), y: 194, "text-anchor": "middle" }, [across.label(tick)]));
  }
  for (const tick of up.ticks) {
    picture.append(svg("path", { class: "grid", d: `M76 ${y(tick)}H376` }));
    picture.append(svg("text", { x: 70, y: y(tick) + 4, "text-anchor": "end" }, [up.label(tick)]));
  }
  const path = (style, points) => {
    const d = "M" + points.map(([a, b]) => `${x(a)} ${y(b)}`).join("L");
    picture.append(svg("path", { class: style, d }));
  };
  const dot = (a, b, r, fill, tip) => {
    const attributes = { class: "mark", cx: x(a), cy: y(b), r, fill };
    return picture.appendChild(svg("circle", attributes, [svg("title", {}, [tip])]));
  };
  const label = (a, b, text) => {
    picture.append(svg("text", { x: x(a), y: y(b) - 8, "text-anchor": "middle" }, [text]));
  };
  return { path, dot, label };
}

function drawTimeByKind() {
  const sums = new Map();
  for (const step of timed) sums.set(step.kind, (sums.get(step.kind) ?? 0) + step.ms);
  const ranked = [...sums].sort((a, b) => b[1] - a[1]).slice(0, 8);
  const picture = addCard("Time by kind of step", "Each step is timed alone, so a whole run can be faster.");
  ranked.forEach(([kind, ms], i) => {
    const y = 8 + 24 * i;
    const width = Math.max((200 * ms) / ranked[0][1], 1);
    const label = `${duration(ms)}, ${Math.round((100 * ms) / totalMs)}%`;
    picture.append(
      svg("text", { x: 84, y: y + 12, "text-anchor": "end" }, [kind]),
      svg("rect", { x: 90, y, width, height: 16, rx: 2, fill: colourOf(kind) }),
      svg("text", { x: 96 + width, y: y + 12 }, [label]),
    );
  });
}

function drawRoofline() {
  const products = timed.filter((step) => step.operations > 0 && step.ms > 0);
  if (products.length === 0) return;
  const { operations_per_second: peak, bytes_per_second: bandwidth, precision } = report.roofline;
  const narrowPeak = report.roofline.operations_per_second_in_8_bits;
  const peaks = narrowPeak ? [peak, narrowPeak] : [peak];
  const intensity = (step) => step.operations / step.bytes_moved;
  const speed = (step) => (1000 * step.operations) / step.ms;
  const aroundRidges = peaks.flatMap((each) => [each / bandwidth / 2, (2 * each) / bandwidth]);
  const across = logAxis([...aroundRidges, ...products.map(intensity)], rounded);
  const least = across.ticks[0];
  const up = logAxis([...peaks, least * bandwidth, ...products.map(speed)], (tick) => withPrefix(tick, "op/s"));
  const caption =
    `Speed against operations a byte. The roof is Ingot's own, measured here: ` +
    `${withPrefix(peak, "op/s")} in ${precision}, ` +
    (narrowPeak ? `${withPrefix(narrowPeak, "op/s")} in 8 bits, ` : "") +
    `and ${withPrefix(bandwidth, "B/s")}.`;
  const chart = addChart("Roofline", caption, across, up);
  for (const each of peaks) {
    chart.path("line", [[least, least * bandwidth], [each / bandwidth, each], [across.ticks.at(-1), each]]);
  }
  for (const step of products) {
    const radius = 2.5 + 3.5 * Math.sqrt(step.ms / slowestMs);
    const mark = chart.dot(intensity(step), speed(step), radius, colourOf(step.kind), step.name);
    mark.addEventListener("click", () => reveal(step));
  }
}

function drawMemory() {
  const chart = addChart(
    "Memory over the run",
    "Intermediate results that are alive at each step, without weights and inputs.",
    linearAxis(Math.max(steps.length, 5), rounded),
    linearAxis(largest(timed.map((step) => step.bytes_in_use)), (tick) => withPrefix(tick, "B")),
  );
  const stairs = timed.flatMap((step) => [
    [step.number, step.bytes_in_use],
    [step.number + 1, step.bytes_in_use],
  ]);
  chart.path("area", [[stairs[0][0], 0], ...stairs, [stairs.at(-1)[0], 0]]);
}

function drawPrecisionCurve({ curve, chosen }) {
  const chart = addChart(
    "Error against latency",
    "What each mix of precisions would give, with its number of 8-bit layers. The large dot is this engine.",
    linearAxis(largest(curve.map((point) => point.latency_ms)), duration),
    linearAxis(largest(curve.map((point) => point.error)), rounded),
  );
  chart.path("line", curve.map((point) => [point.latency_ms, point.error]));
  curve.forEach(({ latency_ms: ms, error, layers_in_8_bits: layers, top_1_agreement: same, cosine }, i) => {
    const [radius, colour] = i === chosen ? [6, palette[1]] : [2.5, palette[0]];
    const likeness = cosine === undefined ? "" : `, same top 1 ${rounded(100 * same)}%, cosine ${cosine.toFixed(4)}`;
    chart.dot(ms, error, radius, colour, `${duration(ms)}, error ${rounded(error)}${likeness}`);
    chart.label(ms, error, String(layers));
  });
}

// Steps.

/** Draws the edges beside the table. One that skips rows runs in a lane that is free meanwhile. */
function drawGraph() {
  const mostLanes = 12;
  const readers = steps.map(() => []);
  for (const step of steps) for (const source of step.reads) readers[source].push(step.number);
  const y = (number) => rowHeight * (number + 1.5);
  const busyUntil = [];
  const lines = readers.map((targets, source) => {
    const far = targets.filter((target) => target > source + 1);
    const straight = far.length < targets.length ? `M0 ${y(source)}V${y(source + 1)}` : "";
    if (far.length === 0) return straight;
    const free = busyUntil.findIndex((end) => end <= source);
    const lane = free >= 0 ? free : busyUntil.length;
    busyUntil[lane] = far.at(-1);
    const x = -10 - 6 * (lane % mostLanes);
    const leave = `M0 ${y(source)}Q${x} ${y(source)} ${x} ${y(source) + 12}V${y(far.at(-1)) - 12}`;
    return straight + leave + far.map((to) => `M${x} ${y(to) - 12}Q${x} ${y(to)} 0 ${y(to)}`).join("");
  });
  const width = 20 + 6 * Math.min(busyUntil.length, mostLanes);
  const height = rowHeight * (steps.length + 1);
  const dots = steps.map((step) => svg("circle", { cy: y(step.number), r: 4.5, fill: colourOf(step.kind) }));
  const viewBox = `${8 - width} 0 ${width} ${height}`;
  filled(byId("graph"), { width, height, viewBox }, [svg("path", { d: lines.join("") }), ...dots]);
}

const columns = [
  { heading: "#", width: "46px", isNumber: true, text: (step) => String(step.number) },
  { heading: "Step", width: "auto", text: (step) => step.name },
  { heading: "Operators", width: "21%", text: (step) => step.operators.join(" ") },
  { heading: "Tactic", width: "19%", text: (step) => step.tactic ?? step.tactics.join(", ") },
  { heading: "Precision", width: "76px", text: (step) => step.precision },
  { heading: "Time", width: "120px", isNumber: true, text: (step) => duration(step.ms), hasBar: true },
  { heading: "Roofline", width: "72px", isNumber: true, text: aboveRoofline },
];

function rowOf(step) {
  const cells = columns.map((column) => {
    const cell = html("td", column.isNumber ? { class: "number" } : {}, [column.text(step)]);
    if (column.hasBar && step.ms) {
      const share = (100 * step.ms) / slowestMs;
      cell.style.background = `linear-gradient(90deg, ${colourOf(step.kind)}55 ${share}%, #0000 0)`;
    }
    return cell;
  });
  const row = html("tr", { tabindex: 0 }, cells);
  row.addEventListener("focus", () => choose(step));
  return row;
}

function choose(step) {
  for (const row of rows) row.classList.toggle("chosen", row === rows[step.number]);
  const facts = definitions([
    ["Kind", step.on_host ? `${step.kind}, on the host` : step.kind],
    ["Work", step.summary],
    ["Tactics", step.tactics.join(", ")],
    ["Time", step.ms && `${duration(step.ms)}, ${rounded((100 * step.ms) / totalMs)}% of all steps`],
    ["At the roofline it would take", duration(step.floor_ms)],
    ["Operations", step.operations && withPrefix(step.operations, "")],
    ["Reads and writes", step.bytes_moved && withPrefix(step.bytes_moved, "B")],
    ["Reads the results of", step.reads.map((source) => `step ${source}`).join(", ")],
    ["ONNX nodes", step.nodes.map((node, i) => `${node} (${step.operators[i]})`).join("\n")],
  ]);
  byId("details").replaceChildren(html("h2", {}, [step.name]), html("dl", {}, facts));
}

function reveal(step) {
  byId("filter").value = "";
  listSteps();
  rows[step.number].focus();
}

function listSteps() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const key = byId("order").value;
  const shown = steps.filter((step) => words.every((word) => step.searched.includes(word)));
  if (key !== "number") shown.sort((a, b) => (b[key] || 0) - (a[key] || 0));
  byId("rows").replaceChildren();
  filled(byId("rows"), {}, shown.map((step) => rows[step.number]));
  byId("graph").style.display = key === "number" && shown.length === steps.length ? "" : "none";
  byId("count").textContent = `${shown.length} of ${steps.length}`;
}

function showHeader() {
  const tensors = (list) =>
    list.map(({ name, type, shape }) => `${name}: ${type} [${shape.join(", ")}]`).join("; ");
  document.title = byId("title").textContent = report.title;
  byId("tensors").textContent = `${tensors(report.inputs)}  →  ${tensors(report.outputs)}`;
  byId("notice").textContent = report.notice;
  const facts = definitions([
    ["Target", `${report.device} ${report.target}`],
    ["Precision", report.precision],
    ["Latency", duration(report.latency_ms)],
    ["ONNX nodes", String(new Set(steps.flatMap((step) => step.nodes)).size)],
    ["Steps", String(steps.length)],
    ["Weights", withPrefix(report.weight_bytes, "B")],
    ["Peak memory", timed.length && withPrefix(largest(timed.map((step) => step.bytes_in_use)), "B")],
  ]);
  filled(byId("facts"), {}, facts);
}

steps.forEach((step, number) => {
  step.number = number;
  step.reads ??= [];
  step.operators ??= [];
  step.precision ??= "";
  step.lost_ms = step.ms - step.floor_ms;
  const words = [step.kind, step.precision, ...step.nodes, ...step.operators, ...step.tactics];
  step.searched = words.join(" ").toLowerCase();
  rows.push(rowOf(step));
});
for (const { heading, width, isNumber } of columns) {
  const attributes = { style: `width: ${width}`, class: isNumber ? "number" : "" };
  byId("headings").append(html("th", attributes, [heading]));
}
showHeader();
if (totalMs > 0) {
  drawTimeByKind();
  drawRoofline();
  drawMemory();
}
if (report.precision_search?.curve?.length) drawPrecisionCurve(report.precision_search);
drawGraph();
listSteps();
if (steps.length > 0) choose(timed.find((step) => step.ms === slowestMs) ?? steps[0]);
byId("filter").addEventListener("input", listSteps);
byId("order").addEventListener("change", listSteps);
