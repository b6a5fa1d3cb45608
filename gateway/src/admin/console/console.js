// @ts-check
// Every page works without this. It keeps the overview current, reads a chosen file, and
// shows that a slow form is at work.

const POLL_MS = 2000;
const PATIENCE_MS = 10_000;
/** The figures are fetched when the trips change, and otherwise this often. */
const FIGURES_MS = 30_000;
const MIN_FIGURES_MS = 5000;

/** @param {string} url */
async function read(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401) {
    // The sign-in page says that the session has ended, and leads back here.
    location.reload();
  }
  if (!reply.ok) {
    throw new Error(reply.statusText);
  }
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/**
 * @param {Element} part
 * @param {Element | null} fresh
 */
function renew(part, fresh) {
  // Replacing what has the focus would throw a keyboard user out of it.
  if (fresh && fresh.innerHTML !== part.innerHTML && !part.contains(document.activeElement)) {
    part.replaceChildren(...Array.from(fresh.childNodes));
  }
}

/**
 * @param {HTMLElement} panel
 * @param {HTMLElement} warning
 */
async function follow(panel, warning) {
  let [heard, figured, figuredFor] = [Date.now(), Date.now(), panel.innerHTML];
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL_MS));
    if (document.hidden) {
      continue;
    }
    try {
      const trips = (await read("/live")).body;
      const markup = trips.innerHTML;
      renew(panel, trips);
      if (!warning.hidden || Date.now() - figured > (markup === figuredFor ? FIGURES_MS : MIN_FIGURES_MS)) {
        const page = await read(location.href);
        for (const part of Array.from(document.querySelectorAll("[data-current]"))) {
          renew(part, page.getElementById(part.id));
        }
        [figured, figuredFor] = [Date.now(), markup];
      }
      heard = Date.now();
      warning.hidden = true;
    } catch {
      const since = new Date(heard).toISOString().slice(11, 19);
      warning.textContent = `The gateway has not answered since ${since} UTC. This page is out of date.`;
      warning.hidden = false;
    }
    document.body.classList.toggle("outdated", !warning.hidden);
  }
}

/** @param {HTMLInputElement} picker */
function load(picker) {
  const file = picker.files?.[0];
  const text = picker.form?.elements.namedItem("text");
  const source = picker.form?.elements.namedItem("source");
  if (file && text instanceof HTMLTextAreaElement && source instanceof HTMLInputElement) {
    // Unlike Blob.text, this follows a byte-order mark.
    const reader = new FileReader();
    reader.onload = () => {
      text.value = String(reader.result);
      source.value = file.name;
    };
    reader.readAsText(file);
  }
}

/**
 * @param {HTMLElement} progress
 * @param {string} task
 */
function showProgress(progress, task) {
  const began = Date.now();
  const tick = () => {
    const seconds = Math.round((Date.now() - began) / 1000);
    progress.textContent = `${task}: ${seconds} s so far. A port that does not answer takes several seconds.`;
  };
  tick();
  const timer = setInterval(tick, 1000);
  progress.hidden = false;
  document.getElementById("report")?.remove();
  addEventListener("pagehide", () => {
    clearInterval(timer);
    progress.hidden = true;
  });
}

const progress = document.getElementById("progress");
for (const form of Array.from(document.forms)) {
  const task = form.dataset.slow;
  if (progress && task) {
    form.addEventListener("submit", () => showProgress(progress, task));
  }
}
const live = document.getElementById("live");
const stale = document.getElementById("stale");
if (live && stale) {
  void follow(live, stale);
}
const picker = document.getElementById("file");
if (picker instanceof HTMLInputElement) {
  picker.closest("label")?.removeAttribute("hidden");
  picker.addEventListener("change", () => load(picker));
}
