// Building elements. Text only ever enters the page as text nodes, so nothing in an event can become markup.

import { plural } from "./format.js";

/** A run of more frames than this, none of them the application's, is folded. */
const UNFOLDED_FRAMES = 4;

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Lets a long name break after a dot or a slash, and so not within a word. @param {string} text */
export function breakable(text) {
  const parts = /\S{24}/.test(text) ? text.split(/(?<=[a-z][./])(?=[A-Z])/) : [text];
  return parts.flatMap((part, at) => (at ? [document.createElement("wbr"), part] : [part]));
}

/**
 * @param {string} name a tag, then any classes: "td.number"
 * @param {...Child} children
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  for (const child of children) if (child) made.append(...(typeof child === "string" ? breakable(child) : [child]));
  return made;
}

/**
 * @param {string} kind its class
 * @param {string} text
 * @param {() => void} action
 */
export function button(kind, text, action) {
  const made = element(`button.${kind}`, text);
  made.setAttribute("type", "button");
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string[]} titles those that begin with # head a column of numbers
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  /** @type {(tag: string, column: number, content: Child) => HTMLElement} */
  const cell = (tag, column, content) => {
    const made = element(titles[column].startsWith("#") ? `${tag}.number` : tag, content);
    made.dataset.title = titles[column].replace("#", "");
    return made;
  };
  const head = element("tr", ...titles.map((title, column) => cell("th", column, title.replace("#", ""))));
  const body = rows.map((row) => element("tr", ...row.map((content, column) => cell("td", column, content))));
  return element("table", element("thead", head), element("tbody", ...body));
}

/**
 * Keeps the section under the pointer in place, though the change makes one above it taller.
 * @param {() => void} change
 */
export function steadily(change) {
  const held = document.querySelector("section:hover");
  const top = held?.getBoundingClientRect().top ?? 0;
  change();
  scrollBy(0, (held?.getBoundingClientRect().top ?? 0) - top);
}

/** @param {string} value @param {string} text */
export const option = (value, text) => new Option(text, value);

/** @param {HTMLElement} target @param {string} colour the name of a variable in the style sheet */
export function coloured(target, colour) {
  target.style.setProperty("--swatch", `var(--${colour}, var(--state-unknown))`);
  return target;
}

/**
 * Long runs of others' frames are folded, but for the innermost frame and the one that the application called.
 * @param {Frame[]} frames innermost first
 */
export function stackList(frames) {
  const line = (/** @type {Frame} */ frame) => element(frame.isOwn ? "li.own" : "li.faint", frame.name);
  const hasOwn = frames.some((frame) => frame.isOwn);
  const list = element("ol.stack");
  for (let at = 0, end; at < frames.length; at = end) {
    for (end = at + 1; !frames[at].isOwn && end < frames.length && !frames[end].isOwn; ) end++;
    const run = frames.slice(at, end).map(line);
    if (hasOwn && run.length > UNFOLDED_FRAMES) {
      const folded = run.splice(at ? 0 : 1, run.length - (at ? 0 : 2));
      const title = element("summary.faint", `${plural(folded.length, "frame")} of the framework or the system`);
      run.splice(at ? 0 : 1, 0, element("li", element("details", title, element("ol", ...folded))));
    }
    list.append(...run);
  }
  return list;
}
