// The capture buttons and the downloads.

import { $, complain, get, send, withToken } from "./http.js";

let status = null;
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
  $("capture").disabled = Boolean(busy);
  $("record").disabled = $("bracket-over").disabled = source === "recording";
  $("bracket").disabled = Boolean(busy) || source === "recording";
  $("bracket").textContent = { capturing: "Capturing…", fusing: "Fusing…" }[busy] ?? "Bracket and fuse";
  $("record").textContent = recording?.active ? `Stop (${recording.frames})` : "Record";
  $("record").classList.toggle("recording", Boolean(recording?.active));
  if (status.saved === before?.saved) return;
  if (before && recording && recording.name !== reported && (recording.problem || recording.left_out)) {
    reported = recording.name;
    complain(`Recording: ${recording.problem ?? `the disk had no time for ${recording.left_out} frames`}`);
  }
  await listFiles();
}

$("capture").onclick = () => send("capture");
$("record").onclick = () => send("record", { on: !status.recording?.active });
$("bracket").onclick = () =>
  send("bracket", $("bracket-over").value === "range" ? { range: status.range } : {});
