(() => {
  // Finds what is wrong with the page that it runs in. A canvas turns any CSS colour into numbers.
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (const colour of layers) {
      paint.fillStyle = colour;
      paint.fillRect(0, 0, 1, 1);
    }
    const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const isDark = luminance(getComputedStyle(document.body).color) > 0.5;
  const behind = (element) =>
    element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [isDark ? "#121212" : "#fff"];
  const contrast = (element) => {
    const both = [luminance(getComputedStyle(element).color), luminance(...behind(element))];
    return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
  };
  const all = [...document.querySelectorAll("body *")].filter((element) => element.checkVisibility());
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const named = (elements) => elements.map((element) => element.outerHTML.slice(0, 80));
  const width = document.documentElement.clientWidth;
  return {
    isDark,
    tooWide: named(all.filter((element) => element.getBoundingClientRect().right > width + 1)),
    // The least that WCAG's level AA asks of body text.
    faint: named(all.filter((element) => element instanceof HTMLElement && hasText(element) && contrast(element) < 4.5)),
    unlabelled: named(all.filter((element) => element.matches("input, select, textarea") && !element.labels?.length && !element.ariaLabel)),
    foreign: performance.getEntriesByType("resource").map((entry) => entry.name).filter((url) => !url.startsWith(origin)),
  };
})()
