// The threads' stacks at the firing, with equal ones folded.
import { byId, element, stackList } from "./dom.js";
import { countText, plural } from "./format.js";
import { data, framesOf, nameOf, ownMethodOf, summary } from "./model.js";

const OPEN_GROUPS = 2;
/** @type {Record<string, string | undefined>} */
const PROGRESS_WORDS = { still: "then did not move", moving: "then moved" };

/** @param {ThreadGroup} group */
export function doingText({ state, signal, syscall, wchan, file, owner, progress, cpu }) {
  const doing = [
    state === "disk" ? "blocked, and cannot be interrupted," : state,
    signal && `with signal ${signal}`,
    (syscall ?? wchan) && `in ${syscall ?? wchan}`,
    file && `on ${file}`,
    owner && `for a lock that thread ${owner} holds`,
  ];
  const later = progress === "busy" ? `then used ${cpu}% of a core` : PROGRESS_WORDS[progress ?? ""];
  return [doing.filter(Boolean).join(" "), later].filter(Boolean).join("; ");
}

/** @param {ThreadGroup} group */
export function threadsText({ threads, count }) {
  const named = threads.map(({ tid, name }) => (name ? `${tid} (${name})` : tid)).join(", ");
  return count > threads.length ? `${named} and ${countText(count - threads.length)} more` : named;
}

const blamedThreads = new Set(summary.findings[0]?.evidence.map(({ pid, tid }) => `${pid} ${tid}`));
/** @param {ThreadGroup} group */
const isBlamedGroup = ({ pid, threads }) => threads.some(({ tid }) => blamedThreads.has(`${pid} ${tid}`));
/** @param {ThreadGroup} group */
const isTelling = (group) => isBlamedGroup(group) || group.state === "crashed" || !!ownMethodOf(framesOf(group.stack));

/** @param {ThreadGroup} group @param {boolean} isOpen */
function threadGroup(group, isOpen) {
  const frames = framesOf(group.stack);
  const method = ownMethodOf(frames);
  const details = element(
    "details",
    element(
      "summary",
      element("strong", group.count > 1 ? plural(group.count, "thread") : `Thread ${threadsText(group)}`),
      method && " in ",
      method && element("code", method),
      element("span.faint", ` ${doingText(group)}`),
    ),
    element("p.note", `${nameOf(group.pid)}: ${threadsText(group)}`),
    stackList(frames),
  );
  details.toggleAttribute("open", isOpen);
  return details;
}

export function fillThreads() {
  const groups = data.thread_groups.toSorted((a, b) => Number(isBlamedGroup(b)) - Number(isBlamedGroup(a)));
  const telling = groups.some(isTelling) ? groups.filter(isTelling) : groups;
  const rest = groups.filter((group) => !telling.includes(group));
  const countOf = (/** @type {ThreadGroup[]} */ some) => some.reduce((sum, group) => sum + group.count, 0);
  const leftOut = data.thread_count - countOf(groups);
  byId("threads-section").hidden = !groups.length;
  byId("threads").append(
    element(
      "div",
      ...telling.map((group, place) => threadGroup(group, place < OPEN_GROUPS && (!place || isBlamedGroup(group)))),
      rest.length > 0 &&
        element(
          "details.nest",
          element("summary.faint", `${plural(countOf(rest), "thread")} in none of the application's code`),
          ...rest.map((group) => threadGroup(group, false)),
        ),
      leftOut > 0 && element("p.note", `Left out: ${plural(leftOut, "more thread")}. "flightrec stacks" lists all.`),
    ),
  );
}
