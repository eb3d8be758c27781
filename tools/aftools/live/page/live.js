// The page: polls the status, shows it, and sends what the controls say.

import { showCaptures } from "./captures.js";
import { $, get, isSending, repeat, send } from "./http.js";
import { showPlots } from "./plots.js";
import { showViewer } from "./viewer.js";

const POLL_MS = 100;
const ESTIMATORS = { ancc: "ANCC", mobilenet: "MobileNet", cascade: "Cascade", custom: "Your model" };
const modes = [...document.getElementsByName("mode")];
let status = null;
let held = null; // the slider under a finger, which the status must not move

const metres = (m) => (m < 1 ? `${(100 * m).toFixed(m < 0.1 ? 1 : 0)} cm` : `${m.toFixed(1)} m`);
const distance = (at) => (!status.has_optics ? at.toFixed(2) : at > 0.01 ? metres(1 / at) : "∞");
const position = (at) => (status.has_optics ? `${at.toFixed(2)} D · ${distance(at)}` : `${at.toFixed(2)} (nominal)`);
const within = (value, [low, high]) => Math.min(Math.max(value, low), high);

function setControl(id, value, text) {
  if (held !== $(id) && !isSending(id) && $(id).value !== String(value)) $(id).value = value;
  if (text) $(`${id}-text`).textContent = text;
}

function showState(state, reading) {
  document.body.dataset.state = $("state").dataset.state = state;
  if ($("state").textContent !== state) $("state").textContent = state;
  $("reading").textContent = reading;
}

function showHeader() {
  const found = status.state === "focused" && status.frames_to_focus ? ` · in ${status.frames_to_focus} frames` : "";
  showState(status.state, status.failure ?? position(status.lens_position) + found);
  $("source").textContent = status.source;
  $("camera").textContent = status.camera;
  const rate = status.frame_rate?.toFixed(1) ?? "–";
  $("timing").textContent = `${rate} fps · ${status.decide_ms.toFixed(1)} ms to decide · ${status.dropped} dropped`;
}

function showControls() {
  if (!isSending("mode")) modes.forEach((radio) => (radio.checked = radio.value === status.mode));
  $("strategy").querySelector("[value=pdaf]").disabled = !status.has_phase;
  setControl("strategy", status.strategy);
  if ($("estimator").length !== status.estimators.length) {
    $("estimator").replaceChildren(...status.estimators.map((name) => new Option(ESTIMATORS[name], name)));
  }
  $("estimator").disabled = status.estimators.length < 2;
  setControl("estimator", status.estimator);

  for (const id of ["far", "near", "position"]) [$(id).min, $(id).max] = status.travel;
  setControl("far", status.range[0], distance(status.range[0]));
  setControl("near", status.range[1], distance(status.range[1]));
  setControl("position", status.lens_position, position(status.lens_position));
  $("position").disabled = status.source === "recording";

  $("scene").hidden = !status.scene;
  if (status.scene) {
    const { distance_m, light } = status.scene;
    setControl("distance_m", Math.log10(distance_m), metres(distance_m));
    setControl("light", Math.log10(light), `${light.toFixed(light < 10 ? 1 : 0)} electrons`);
  }
}

function sendLimit(id) {
  const [far, near] = status.range;
  const gap = (status.travel[1] - status.travel[0]) / 50;
  const at = $(id).valueAsNumber;
  const range = id === "far" ? [Math.min(at, near - gap), near] : [far, Math.max(at, far + gap)];
  send("settings", { range: range.map((end) => within(end, status.travel)) }, id);
}

modes.forEach((radio) => (radio.onchange = () => send("settings", { mode: radio.value }, "mode")));
for (const id of ["strategy", "estimator"]) $(id).onchange = () => send("settings", { [id]: $(id).value }, id);
for (const id of ["far", "near"]) $(id).oninput = () => sendLimit(id);
for (const id of ["distance_m", "light"]) {
  $(id).oninput = () => send("scene", { [id]: 10 ** $(id).valueAsNumber }, id);
}
$("position").oninput = () =>
  send("settings", { position: within($("position").valueAsNumber, status.range) }, "position");
$("focus").onclick = () => send("focus");
$("centre").onclick = () => send("focus", { window: null });
addEventListener("pointerdown", (event) => (held = event.target.type === "range" ? event.target : null));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (held = null));

async function refresh() {
  status = await get("status");
  showHeader();
  showControls();
  showViewer(status);
  await showCaptures(status);
  await showPlots(status);
}

const explain = (error) => (error instanceof TypeError ? "the server does not answer" : error.message);
repeat(refresh, POLL_MS, (error) => showState("offline", explain(error)));
