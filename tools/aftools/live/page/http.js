// Talking to the server. The token, if one is needed, came in the page's address.

const token = new URLSearchParams(location.search).get("token");
const RETRY_MS = 1000;
const SILENT = "the server does not answer";

export const $ = (id) => document.getElementById(id);
export const withToken = (url) => (token ? `${url}?token=${encodeURIComponent(token)}` : url);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The server's clock in its last status, or null while offline. A change goes out with that time,
// and the server refuses it once it is stale, so that a click cannot act long after it was made.
let seenMs = null;
let patienceMs = 2500;
let connection = new AbortController();

export async function request(path, body) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, { headers, signal: connection.signal, ...post });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export const get = async (path) => (await request(path)).json();

const explain = (error) => (error instanceof TypeError ? SILENT : error.message);

// Pass each new status to `show`, until one takes too long. Then drop every request under way.
export function watchStatus(show, pauseMs, showOffline) {
  const hangUp = () => {
    connection.abort(new Error(SILENT));
    connection = new AbortController();
    seenMs = null;
  };
  const refresh = async () => {
    const timer = setTimeout(hangUp, patienceMs);
    try {
      const status = await get("status");
      [seenMs, patienceMs] = [status.now_ms, status.patience_ms];
      await show(status);
    } finally {
      clearTimeout(timer);
    }
  };
  repeat(refresh, pauseMs, (error) => {
    hangUp();
    showOffline(explain(error));
  });
}

let toastTimer;
export function complain(message) {
  Object.assign($("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 5000);
}

// One request of each kind is under way at a time, and the newest replaces any that waits,
// so a dragged slider builds up no queue.
const waiting = new Map();
export const isSending = (kind) => waiting.has(kind);

export async function send(path, body = {}, kind = path) {
  const underWay = waiting.has(kind);
  waiting.set(kind, body);
  if (underWay) return;
  for (let sent; sent !== waiting.get(kind); ) {
    sent = waiting.get(kind);
    if (seenMs === null) complain(SILENT);
    else await request(`${path}?seen=${seenMs}`, sent).catch((error) => complain(explain(error)));
  }
  waiting.delete(kind);
}

// Do `work` again each time that it ends, while the page can be seen.
export async function repeat(work, pauseMs, onError = () => {}) {
  for (;;) {
    try {
      if (document.hidden) await sleep(200);
      else await work();
    } catch (error) {
      onError(error);
      await sleep(RETRY_MS);
    }
    if (pauseMs) await sleep(pauseMs);
  }
}
