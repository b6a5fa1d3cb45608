// @ts-check
// Every page works without this. It keeps the overview's trips current, reads a chosen file, and
// shows that a slow form is at work.

const POLL_MS = 2000;

/**
 * @param {HTMLElement} panel
 * @param {string} shown The markup that the panel was last given.
 */
async function refresh(panel, shown) {
  // Replacing what has the focus would throw a keyboard user out of the list.
  if (!document.hidden && !panel.contains(document.activeElement)) {
    const reply = await fetch("/live").catch(() => null);
    const markup = reply?.ok ? await reply.text().catch(() => null) : null;
    document.getElementById("stale")?.toggleAttribute("hidden", markup !== null);
    if (markup !== null && markup !== shown) {
      panel.innerHTML = shown = markup;
    }
  }
  setTimeout(refresh, POLL_MS, panel, shown);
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
for (const form of document.forms) {
  const task = form.dataset.slow;
  if (progress && task) {
    form.addEventListener("submit", () => showProgress(progress, task));
  }
}
const live = document.getElementById("live");
if (live) {
  setTimeout(refresh, POLL_MS, live, "");
}
const picker = document.getElementById("file");
if (picker instanceof HTMLInputElement) {
  picker.closest("label")?.removeAttribute("hidden");
  picker.addEventListener("change", () => load(picker));
}
