// The searchable table of events. Only one page of the matches is in the document at a time.
import { button, byId, element, stackList, table } from "./dom.js";
import { countText, plural } from "./format.js";
import { rowDetail } from "./incident.js";
import { clockText, data, firstFrom, framesOf, rows, summary, whenText } from "./model.js";
import { originText, search } from "./search.js";
import { showOnTimeline } from "./timeline.js";
import { onViewChange, view } from "./view.js";

const PAGE_ROWS = 150;
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const inViewBox = /** @type {HTMLInputElement} */ (byId("in-view"));

function findMatches() {
  return search(searchBox.value).filter((row) => !inViewBox.checked || (row.time >= view.from && row.time <= view.to));
}

/** @param {number} stack */
function foldedStack(stack) {
  const details = element("details", element("summary", "stack"));
  details.addEventListener("toggle", () => details.append(stackList(framesOf(stack))), { once: true });
  return details;
}

/** @param {Row} row */
function cellsOf(row) {
  const time = button("link", whenText(row.time), () => showOnTimeline(row.detail?.() ?? rowDetail(row)));
  time.title = clockText(row.time);
  return [time, originText(row), row.type.name, element("div", row.fields, row.stack >= 0 && foldedStack(row.stack))];
}

/** @param {HTMLElement} listing @param {number} place */
function markFiring(listing, place) {
  const cell = element("td", `The firing: ${summary.firings[0].reason}`);
  cell.setAttribute("colspan", "4");
  const body = listing.children[1];
  return body.insertBefore(element("tr.firing", cell), body.children[place] ?? null);
}

/** @param {Row[]} matches @param {number} wanted the first to show */
function showPage(matches, wanted) {
  const first = Math.max(0, Math.min(wanted, matches.length - PAGE_ROWS));
  const page = matches.slice(first, first + PAGE_ROWS);
  const listing = table(["Time", "Process", "Event", "Fields"], page.map(cellsOf));
  /** @type {(count: number, word: string, step: number) => HTMLElement[]} */
  const turner = (count, word, step) =>
    count
      ? [
          button("more", `${countText(count)} ${word}`, () => {
            showPage(matches, first + step);
            byId("events").focus();
          }),
        ]
      : [];
  byId("events").replaceChildren(
    ...turner(first, "earlier", -PAGE_ROWS),
    listing,
    ...turner(matches.length - first - page.length, "later", PAGE_ROWS),
  );
  const firingPlace = firstFrom(matches, 1, (row) => row.time) - first;
  const hasFiring = data.has_firing && !searchBox.value && firingPlace >= 0 && firingPlace <= page.length;
  byId("events").scrollTop = hasFiring
    ? markFiring(listing, firingPlace).offsetTop - 0.7 * byId("events").clientHeight
    : 0;
}

function refreshTable() {
  const matches = findMatches();
  const listed = rows.length < summary.events ? `, summarised from ${countText(summary.events)}` : "";
  const events = matches.filter((row) => row.type.count).length;
  const others = matches.length > events ? `; ${plural(matches.length - events, "other match", "es")}` : "";
  byId("matches").textContent =
    (events < rows.length ? `${countText(events)} of ` : "") + plural(rows.length, "event") + listed + others;
  showPage(matches, data.has_firing ? firstFrom(matches, 1, (row) => row.time) - Math.floor(0.8 * PAGE_ROWS) : 0);
}

export function startEventTable() {
  searchBox.addEventListener("input", refreshTable);
  inViewBox.addEventListener("change", refreshTable);
  onViewChange(() => inViewBox.checked && refreshTable());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === searchBox) return;
    event.preventDefault();
    searchBox.focus();
  });
  refreshTable();
}
