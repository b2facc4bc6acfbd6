// The top of the page: what the analysers found, and where the symptom's time went. The words are theirs.
import { breakable, button, byId, coloured, element } from "./dom.js";
import { SECOND, durationText, percentText } from "./format.js";
import { citationDetail, symptom } from "./incident.js";
import { data, summary } from "./model.js";
import { makeProfile } from "./profile.js";
import { showOnTimeline } from "./timeline.js";

const METHOD_COLOURS = ["running", "call", "wait", "query"];

/** @param {Finding} finding */
const badgeOf = ({ confidence }) => element(`span.badge.${confidence}`, `${confidence} confidence`);

/** @param {Finding} finding */
function findingBody({ details, advice, evidence: [cited] }) {
  return [
    element("ul.details", ...details.map((detail) => element("li", detail))),
    element(
      "p.advice",
      advice && element("strong", "Next: "),
      advice && `${advice} `,
      cited && button("link", "Show", () => showOnTimeline(citationDetail(cited))),
    ),
  ];
}

/** @param {HTMLElement} title @param {Symptom["account"]} account */
function shareBar(title, account) {
  const parts = account.map(({ state, share, phrase }) => {
    const part = coloured(element("span", share >= 0.2 && `${percentText(share)} ${phrase}`), `state-${state}`);
    part.style.flexGrow = String(1000 * share);
    return part;
  });
  const keys = account.map(({ state, share, phrase, seconds }) =>
    coloured(
      element("span.key", `${percentText(share)} ${phrase}, ${durationText(seconds * SECOND)}`),
      `state-${state}`,
    ),
  );
  const bar = element("div.shares", ...parts);
  bar.ariaHidden = "true";
  return account.length ? [title, bar, element("p.keys", ...keys)] : [];
}

/** @param {Symptom} slow */
function accountBar({ name, seconds, unfinished, usual_seconds: usual, account }) {
  const title = element(
    "p",
    element("strong", "Where the time went: "),
    `${name}, ${durationText((seconds ?? 0) * SECOND)}${unfinished ? " and unfinished" : ""}`,
    usual !== null && element("span.faint", `; usually ${durationText(usual * SECOND)}`),
  );
  return shareBar(title, account);
}

/** A busy process has no account of waits, so its time is divided by method. @param {Symptom} busy */
function methodBar({ name, pid }) {
  const { root, methods } = makeProfile({ ...data.incident, pid, words: "" }, true);
  const busiest = [...methods.children.values()].sort((a, b) => b.cpu - a.cpu).slice(0, METHOD_COLOURS.length);
  const named = busiest.filter(({ cpu }) => cpu > root.cpu / 50).map(({ frame, cpu }) => ({ phrase: frame.name, cpu }));
  const rest = { phrase: "other methods", cpu: named.reduce((left, { cpu }) => left - cpu, root.cpu) };
  const account = [...named, rest]
    .filter(({ cpu }) => cpu >= 1)
    .map((part, place) => ({
      phrase: part.phrase,
      state: part === rest ? "unknown" : METHOD_COLOURS[place],
      share: part.cpu / root.cpu,
      seconds: part.cpu / SECOND,
    }));
  return shareBar(element("p", element("strong", "Where the CPU time went: "), name), account);
}

export function fillVerdict() {
  const [first, ...others] = summary.findings;
  byId("headline").replaceChildren(...breakable(byId("headline").textContent ?? ""));
  if (first) {
    byId("occasion").append(badgeOf(first));
    byId("finding").append(...findingBody(first));
  }
  if (symptom?.type === "slow") byId("account").append(...accountBar(symptom));
  if (symptom?.type === "cpu") byId("account").append(...methodBar(symptom));
  byId("other-findings").append(
    ...others.map((finding) =>
      element("details", element("summary", finding.summary, " ", badgeOf(finding)), ...findingBody(finding)),
    ),
  );
  const warned = summary.warnings.map((warning) => warning.toLowerCase());
  byId("missing").append(
    ...summary.missing
      .filter((sentence) => !warned.includes(sentence.toLowerCase()))
      .map((sentence) => element("p.warning", element("strong", "Missing: "), sentence)),
  );
}
