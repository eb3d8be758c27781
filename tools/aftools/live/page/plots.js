// The rolling plots.

import { $, get } from "./http.js";

const SPAN_S = 15;
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const line = (name, more) => ({ stroke: colour(name), width: 1.5, points: { show: false }, ...more });
const fromZero = (least) => (_, low, high) => [0, Math.max(1.15 * high, least)];
let samples = [];
let travel = [0, 1];
let startedS = null;

const axis = { stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
const valueAxis = { ...axis, size: 44, space: 22 };

function plot(id, height, series, range, more = {}) {
  const options = {
    width: 300,
    height,
    padding: [8, 12, 0, 0],
    series: [{}, ...series],
    scales: { x: { time: false, range: [-SPAN_S, 0] }, y: { range } },
    axes: [
      { ...axis, size: 22, incrs: [5], space: 30, values: (_, ticks) => ticks.map((t) => `${t} s`) },
      valueAxis,
    ],
    legend: { show: false },
    cursor: { show: false },
    ...more,
  };
  const chart = new uPlot(options, [[], ...series.map(() => [])], $(id));
  new ResizeObserver(() => chart.setSize({ width: $(id).clientWidth, height })).observe($(id));
  return chart;
}

const edge = line("estimate", { width: 0 });
const margin = () => 0.04 * (travel[1] - travel[0]);
const position = plot(
  "position-plot",
  140,
  [edge, edge, line("lens", { width: 2.5 }), line("estimate", { width: 1.2 })],
  () => [travel[0] - margin(), travel[1] + margin()],
  { bands: [{ series: [1, 2], fill: `${colour("estimate")}55` }] },
);
const posterior = plot("posterior-plot", 90, [line("estimate", { fill: `${colour("estimate")}55` })], null, {
  scales: { x: { time: false, range: () => travel }, y: { range: fromZero(0.05) } },
  axes: [{ ...axis, size: 22, space: 40 }, valueAxis],
});
const contrast = plot("contrast-plot", 90, [line("focused")], fromZero(1e-3));
const timing = plot("timing-plot", 90, [line("idle")], fromZero(1));

export async function showPlots(status) {
  if (status.started_s !== startedS) samples = []; // the server has started afresh
  startedS = status.started_s;
  const last = samples.at(-1)?.number ?? 0;
  const [columns, { edges, probabilities }] = await Promise.all([get(`history?after=${last}`), get("posterior")]);
  const row = (_, n) => Object.fromEntries(Object.keys(columns).map((key) => [key, columns[key][n]]));
  samples.push(...columns.number.map(row));
  const now = samples.at(-1).time_s;
  samples = samples.filter((sample) => sample.time_s >= now - SPAN_S);
  const [offset, slope] = status.to_dioptres ?? [0, 1];
  const shown = (at) => (at === null ? null : offset + slope * at);
  travel = status.travel.map(shown);

  const of = (name) => samples.map((sample) => sample[name]);
  const bound = (sigmas) =>
    samples.map((s) => (s.subject === null || s.sigma === null ? null : s.subject + sigmas * s.sigma));
  const times = of("time_s").map((time) => time - now);
  position.setData([times, ...[bound(2), bound(-2), of("lens"), of("subject")].map((all) => all.map(shown))]);
  contrast.setData([times, of("contrast")]);
  timing.setData([times, of("decide_ms")]);

  const centres = edges.slice(1).map((edge, n) => shown((edge + edges[n]) / 2));
  posterior.setData([centres, probabilities ?? centres.map(() => null)]);
  $("evidence").textContent = status.evidence ? `${status.evidence} leads` : probabilities ? "" : "no estimate";
}
