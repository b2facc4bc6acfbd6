// Starts the page, in the theme that the system prefers.
import { byId } from "./dom.js";
import { startEventTable } from "./event_table.js";
import { fillHeader } from "./header.js";
import { fillSections } from "./sections.js";
import { paintTimeline, startTimeline } from "./timeline.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  paintTimeline();
}

prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
fillHeader();
fillSections();
startTimeline();
startEventTable();
setTheme(prefersDark.matches);
