// @ts-check
// Every page works without this. It keeps the overview's trips current, and reads a chosen file.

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

const live = document.getElementById("live");
if (live) {
  setTimeout(refresh, POLL_MS, live, "");
}
const picker = document.getElementById("file");
if (picker instanceof HTMLInputElement) {
  picker.closest("label")?.removeAttribute("hidden");
  picker.addEventListener("change", () => load(picker));
}
