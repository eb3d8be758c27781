// The rolling plots.

import { $, get } from "./http.js";

const SPAN_S = 15;
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const line = (name, more) => ({ stroke: colour(name), width: 1.5, points: { show: false }, ...more });
const fromZero = (least) => (_, low, high) => [0, Math.max(1.15 * high, least)];
let samples = [];
let travel = [0, 1];
let framesBefore = 0;

function plot(id, height, series, range, more = {}) {
  const axis = { stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const options = {
    width: 300,
    height,
    padding: [8, 12, 0, 0],
    series: [{}, ...series],
    scales: { x: { time: false, range: [-SPAN_S, 0] }, y: { range } },
    axes: [
      { ...axis, size: 22, incrs: [5], space: 30, values: (_, ticks) => ticks.map((t) => `${t} s`) },
      { ...axis, size: 44, space: 22 },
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
const contrast = plot("contrast-plot", 90, [line("focused")], fromZero(1e-3));
const timing = plot("timing-plot", 90, [line("idle")], fromZero(1));

export async function showPlots(status) {
  if (status.frames < framesBefore) samples = []; // the server has started afresh
  framesBefore = status.frames;
  const columns = await get(`history?after=${samples.at(-1)?.number ?? 0}`);
  const row = (_, n) => Object.fromEntries(Object.keys(columns).map((key) => [key, columns[key][n]]));
  samples.push(...columns.number.map(row));
  const now = samples.at(-1).time_s;
  samples = samples.filter((sample) => sample.time_s >= now - SPAN_S);
  travel = status.travel;

  const of = (name) => samples.map((sample) => sample[name]);
  const bound = (sigmas) =>
    samples.map((s) => (s.subject === null || s.sigma === null ? null : s.subject + sigmas * s.sigma));
  const times = of("time_s").map((time) => time - now);
  position.setData([times, bound(2), bound(-2), of("lens"), of("subject")]);
  contrast.setData([times, of("contrast")]);
  timing.setData([times, of("decide_ms")]);
}
