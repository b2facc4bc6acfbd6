// Starts the page, in the theme that the system prefers.
import { byId } from "./dom.js";
import { startEventTable } from "./event_table.js";
import { startFlame } from "./flame.js";
import { fillHeader } from "./header.js";
import { fillSections } from "./sections.js";
import { fillThreads } from "./threads.js";
import { paintTimeline, startTimeline } from "./timeline.js";
import { fillVerdict } from "./verdict.js";
import { startWaterfall } from "./waterfall.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let isDark = prefersDark.matches;

/** @param {boolean} isPrinting paper is always light, and the canvases must be painted again for it */
function applyTheme(isPrinting) {
  document.documentElement.dataset.theme = isDark && !isPrinting ? "dark" : "light";
  paintTimeline();
}

/** @param {boolean} wantsDark */
function setTheme(wantsDark) {
  isDark = wantsDark;
  applyTheme(false);
}

prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () => setTheme(!isDark));
addEventListener("beforeprint", () => applyTheme(true));
addEventListener("afterprint", () => applyTheme(false));
fillHeader();
fillVerdict();
startWaterfall();
startFlame();
fillThreads();
fillSections();
startTimeline();
startEventTable();
applyTheme(false);
