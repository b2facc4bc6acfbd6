// Building elements. Text only ever enters the page as text nodes, so nothing in an event can become markup.

import { isOwnFrame } from "./format.js";

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} name a tag, then any classes: "td.number"
 * @param {...Child} children
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  for (const child of children) if (child) made.append(child);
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
  const cell = (tag, column, content) => element(titles[column].startsWith("#") ? `${tag}.number` : tag, content);
  const head = element("tr", ...titles.map((title, column) => cell("th", column, title.replace("#", ""))));
  const body = rows.map((row) => element("tr", ...row.map((content, column) => cell("td", column, content))));
  return element("table", element("thead", head), element("tbody", ...body));
}

/** @param {string[]} frames */
export function stackList(frames) {
  return element("ol.stack", ...frames.map((frame) => element(isOwnFrame(frame) ? "li" : "li.faint", frame)));
}
