// The picture, its overlays, and clicking or dragging on it.

import { $, get, repeat, request, send } from "./http.js";

const DRAG_PX = 8;
const LEAST_WINDOW = 0.03;
const KEY_STEP = 0.04;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
let tolerance = 0;
let inForce = [0, 0, 1, 1];

function place(element, [x, y, width, height]) {
  const share = (value) => `${100 * value}%`;
  const box = { left: share(x), top: share(y), width: share(width), height: share(height) };
  Object.assign(element.style, box);
}

export function showViewer(status) {
  [tolerance, inForce] = [status.tolerance, status.window];
  const frames = (status.windows.length ? status.windows : [status.window]).map((window) => {
    const frame = Object.assign(document.createElement("div"), { textContent: status.tracking });
    place(frame, window);
    return frame;
  });
  $("windows").replaceChildren(...frames);
  $("phase").disabled = !status.has_phase;
  if (status.source === "recording") {
    $("hint").textContent = "A click or a setting plays the recording again. The lens moves as recorded.";
  }
}

async function drawPicture() {
  const response = await request(`picture.jpg?peaking=${Number($("peaking").checked)}`);
  const bitmap = await createImageBitmap(await response.blob());
  const canvas = $("picture");
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    $("stage").style.setProperty("--aspect", bitmap.width / bitmap.height);
  }
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
}

function tile(defocus, sigma, unit) {
  const element = document.createElement("i");
  if (sigma === null || defocus === null) return element;
  element.textContent = (Math.abs(defocus) < 0.05 ? 0 : defocus).toFixed(1);
  if (unit !== "dioptres") return element; // without a gain, a shift says neither near nor far
  if (Math.abs(defocus) > Math.max(tolerance, 2 * sigma)) {
    element.className = defocus > 0 ? "nearer" : "farther";
  } else if (sigma < tolerance) {
    element.className = "sharp";
  }
  return element;
}

async function drawPhase() {
  const grid = $("phase").checked && (await get("phase"));
  $("tiles").hidden = !grid;
  $("phase-key").hidden = grid.unit !== "dioptres";
  if (!grid || !grid.defocus.length) return;
  const sigmas = grid.sigma.flat();
  place($("tiles"), grid.window);
  $("tiles").style.gridTemplateColumns = `repeat(${grid.defocus[0].length}, 1fr)`;
  $("tiles").replaceChildren(...grid.defocus.flat().map((d, n) => tile(d, sigmas[n], grid.unit)));
}

function pointOf(event) {
  const box = $("stage").getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((share) => Math.min(Math.max(share, 0), 1));
}

function windowBetween(first, second) {
  const [from, to] = [pointOf(first), pointOf(second)];
  const size = [0, 1].map((n) => Math.max(Math.abs(to[n] - from[n]), LEAST_WINDOW));
  return [...[0, 1].map((n) => Math.min(from[n], to[n], 1 - size[n])), ...size];
}

function followPointer(stage, selection) {
  let down = null;
  const dragged = (event) =>
    Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > DRAG_PX;
  const end = () => ([down, selection.hidden] = [null, true]);
  stage.onpointerdown = (event) => {
    if (event.button) return;
    down = event;
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    selection.hidden = !(down && dragged(event));
    if (down) place(selection, windowBetween(down, event));
  };
  stage.onpointerup = (event) => {
    if (!down) return;
    send("focus", dragged(event) ? { window: windowBetween(down, event) } : { point: pointOf(down) });
    end();
  };
  stage.onpointercancel = end;
}

// Arrows move a draft of the window, or with Shift resize it. Enter or Space focuses there.
function followKeys(stage, selection) {
  let draft = null;
  const end = () => ([draft, selection.hidden] = [null, true]);
  stage.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in ARROWS) {
      const [from, step] = [draft ?? inForce, ARROWS[event.key].map((sign) => KEY_STEP * sign)];
      const grow = (n) => (event.shiftKey ? step[n] : 0);
      const size = [0, 1].map((n) => Math.min(Math.max(from[n + 2] + grow(n), LEAST_WINDOW), 1));
      const move = (n) => (event.shiftKey ? (from[n + 2] - size[n]) / 2 : step[n]);
      draft = [...[0, 1].map((n) => Math.min(Math.max(from[n] + move(n), 0), 1 - size[n])), ...size];
      place(selection, draft);
      selection.hidden = false;
    } else if (["Enter", " ", "Escape"].includes(event.key)) {
      if (event.key !== "Escape") send("focus", draft ? { window: draft } : {});
      end();
    } else {
      return;
    }
    event.preventDefault();
  };
  stage.onblur = end;
  stage.addEventListener("pointerdown", end);
}

followPointer($("stage"), $("selection"));
followKeys($("stage"), $("selection"));
repeat(drawPicture, 0);
repeat(drawPhase, 120);
