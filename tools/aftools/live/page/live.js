// The page: polls the status, shows it, and sends what the controls say.

import { showCaptures } from "./captures.js";
import { $, isSending, send, watchStatus } from "./http.js";
import { showPlots } from "./plots.js";
import { showViewer } from "./viewer.js";

const POLL_MS = 100;
const ESTIMATORS = { ancc: "ANCC", mobilenet: "MobileNet", cascade: "Cascade", custom: "Your model" };
const modes = [...document.getElementsByName("mode")];
let status = null;
let held = null; // the slider under a finger, which the status must not move

const metres = (m) => (m < 1 ? `${(100 * m).toFixed(m < 0.1 ? 1 : 0)} cm` : `${m.toFixed(1)} m`);
const dioptres = (at) => status.to_dioptres[0] + status.to_dioptres[1] * at;
const distance = (at) => (!status.to_dioptres ? at.toFixed(2) : dioptres(at) > 0.01 ? metres(1 / dioptres(at)) : "∞");
const position = (at) =>
  status.to_dioptres ? `${dioptres(at).toFixed(2)} D · ${distance(at)}` : `${at.toFixed(2)} (nominal)`;
const within = (value, [low, high]) => Math.min(Math.max(value, low), high);

function setControl(id, value, text) {
  if (held !== $(id) && !isSending(id) && $(id).value !== String(value)) $(id).value = value;
  if (!text) return;
  $(`${id}-text`).textContent = text;
  $(id).setAttribute("aria-valuetext", text);
}

function showState(state, reading) {
  document.body.dataset.state = $("state").dataset.state = state;
  if ($("state").textContent !== state) $("state").textContent = state;
  $("reading").textContent = reading;
}

function reading() {
  const { slice, state, frames_to_focus } = status;
  const where = position((slice ?? status).lens_position);
  const found = state === "focused" && frames_to_focus && `in ${frames_to_focus} frames`;
  const named = slice && `${slice.name} (${slice.number + 1} of ${slice.count})`;
  return [status.failure, named, !status.failure && where, found].filter(Boolean).join(" · ");
}

function showHeader() {
  if (status.playback?.open_loop && ["scanning", "idle"].includes(status.state) && status.mode !== "manual") {
    const phase = status.defocus === null ? "" : ` · phase defocus ${status.defocus.toFixed(2)}`;
    showState("open loop", `the recorded lens cannot follow this search${phase}`);
  } else {
    showState(status.state, reading());
  }
  const warnings = status.warnings.join("\n");
  if ($("warnings").textContent !== warnings) $("warnings").textContent = warnings;
  $("source").textContent = status.source;
  $("camera").textContent = status.camera;
  const rate = status.frame_rate?.toFixed(1) ?? "–";
  $("timing").textContent = `${rate} fps · ${status.decide_ms.toFixed(1)} ms to decide · ${status.dropped} dropped`;
}

function showControls() {
  if (!isSending("mode")) modes.forEach((radio) => (radio.checked = radio.value === status.mode));
  if (!isSending("track")) $("track").checked = status.track;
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

  $("playback").hidden = !status.playback;
  if (status.playback) {
    const { frame, frames, playing, as_recorded } = status.playback;
    $("frame").max = frames;
    setControl("frame", frame, `${frame} of ${frames}`);
    $("play").textContent = playing ? "Pause" : "Play";
    $("as-recorded").setAttribute("aria-disabled", as_recorded);
  }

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
$("track").onchange = () => send("settings", { track: $("track").checked }, "track");
$("frame").oninput = () => send("playback", { frame: $("frame").valueAsNumber, playing: false }, "frame");
$("play").onclick = () => send("playback", { playing: !status.playback.playing });
$("as-recorded").onclick = () => send("playback", { as_recorded: true, playing: true });
$("focus").onclick = () => send("focus");
$("centre").onclick = () => send("focus", { window: null });
addEventListener("pointerdown", (event) => (held = event.target.type === "range" ? event.target : null));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (held = null));

async function show(latest) {
  status = latest;
  showHeader();
  showControls();
  showViewer(status);
  await showCaptures(status);
  await showPlots(status);
}

watchStatus(show, POLL_MS, (why) => {
  showState("offline", why);
  $("timing").textContent = "";
});
