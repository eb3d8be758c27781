// The capture buttons and the downloads.

import { $, complain, get, isSending, send, withToken } from "./http.js";

let status = null;
let listed = null; // the server's run and its count of captures, when the files were last listed
let reported = null; // the last recording whose trouble was shown

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function link(file, title) {
  const size = file.bytes < 1e6 ? `${Math.ceil(file.bytes / 1e3)} kB` : `${(file.bytes / 1e6).toFixed(1)} MB`;
  return element("a", { href: withToken(file.url), download: "" }, title, element("span", {}, size));
}

function entry(files) {
  const [, hour, minute, second] = files[0].name.match(/^afcore-\d+-(\d\d)(\d\d)(\d\d)/);
  const frames = files.filter((file) => file.name.includes("/frame_"));
  const item = element("li", { title: files[0].name.split("/")[0] });
  for (const file of files.filter((one) => !frames.includes(one))) {
    const kind = file.name.endsWith(".mcap") ? "Recording" : frames.length ? "Fused picture" : "Picture";
    item.append(link(file, `${kind}, ${hour}:${minute}:${second}`));
  }
  if (frames.length) {
    const links = frames.map((file) => link(file, file.name.split("/")[1]));
    item.append(element("details", {}, element("summary", {}, `Frames: ${frames.length}`), ...links));
  }
  return item;
}

async function listFiles() {
  const captures = new Map();
  for (const file of (await get("files")).files) {
    const name = file.name.split("/")[0];
    captures.set(name, [...(captures.get(name) ?? []), file]);
  }
  $("files").replaceChildren(...[...captures.values()].map(entry));
}

export async function showCaptures(latest) {
  const before = status;
  status = latest;
  const { busy, recording, source } = status;
  // A button that is really disabled would lose the keyboard's focus.
  for (const id of ["capture", "bracket"]) $(id).setAttribute("aria-disabled", Boolean(busy));
  for (const id of ["record", "bracket", "bracket-over"]) $(id).disabled = source === "recording";
  $("bracket").textContent = { capturing: "Capturing…", fusing: "Fusing…" }[busy] ?? "Bracket and fuse";
  $("record").textContent = recording?.active ? `Stop (${recording.frames})` : "Record";
  $("record").classList.toggle("recording", Boolean(recording?.active));
  const saved = `${status.started_s} ${status.saved}`;
  if (saved === listed) return;
  if (before && recording && recording.name !== reported && (recording.problem || recording.left_out)) {
    reported = recording.name;
    complain(`Recording: ${recording.problem ?? `the disk had no time for ${recording.left_out} frames`}`);
  }
  await listFiles();
  listed = saved;
}

// One press is one request, however often it is clicked meanwhile.
function onPress(id, body = () => ({})) {
  $(id).onclick = (event) => {
    if (event.detail > 1 || isSending(id) || $(id).getAttribute("aria-disabled") === "true") return;
    send(id, body());
  };
}

onPress("capture");
onPress("record", () => ({ on: !status.recording?.active }));
onPress("bracket", () => ($("bracket-over").value === "range" ? { range: status.range } : {}));
