"use strict";
const CASES_AT_ONCE = 100, ATTEMPTS_SHOWN = 40;

// Strings become text nodes, so nothing that a skill or an agent wrote is ever read as HTML.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat().filter(child => child || child === 0));
  return element;
}

const points = share => share === undefined ? "-" : (100 * share).toFixed(0);
const signed = share => (share > 0 ? "+" : "") + points(share);
const tone = share => share > 0 ? "helps" : share < 0 ? "harms" : "";
const isScored = pair => pair.with?.score !== undefined && pair.without?.score !== undefined;
const difference = pair => isScored(pair) ? pair.with.score - pair.without.score : undefined;
const mean = values => values.length ? values.reduce((sum, value) => sum + value) / values.length : undefined;
const titled = (heading, text) => text ? [make("h3", "", heading), make("pre", heading === "User" ? "user" : "", text)] : [];

function checkView(check) {
  const [mark, className] = { 1: ["passed", "helps"], 0: ["failed", "harms"], none: ["ungraded", ""] }[check.score ?? "none"] ?? [points(check.score), ""];
  const evidence = [check.evidence && make("q", "", check.evidence), check.reason && make("div", "soft", check.reason)];
  return make("div", `check ${className}`, make("b", "", mark), ` ${check.text}`, check.usage && " (usage, not scored)", evidence);
}

function trialView(title, trial) {
  if (!trial) return make("div", "", make("p", "", `${title}: not run`));
  const { transcript, score, tokens, seconds, skillLoaded } = trial;
  const facts = [tokens && `${tokens.toLocaleString("en")} tokens`, seconds && `${seconds.toFixed(1)} s`, skillLoaded && "loaded the skill"];
  const head = [make("p", "", `${title}: ${points(score)} points`), make("div", "soft", facts.filter(Boolean).join(", "))];
  if (!transcript) return make("div", "", head, make("div", "soft", "Its transcript is not in this report."));
  const isConversation = transcript.steps.some(([heading]) => heading === "User"); // Its answer is among its steps.
  return make("div", "", head, transcript.checks.map(checkView), titled("Failure", transcript.failure),
    titled("Unsafe", transcript.unsafe.join("\n")), titled("Answer", !isConversation && transcript.answer), transcript.steps.flatMap(step => titled(...step)));
}

function fillGrid(grid, { cases, trials }) {
  const pairsOf = new Map(cases.map(entry => [entry.id, []]));
  for (const trial of trials.filter(trial => trial.result === Number(grid.dataset.result))) {
    (pairsOf.get(trial.case)[trial.attempt - 1] ??= { attempt: trial.attempt })[trial.arm] = trial;
  }
  const isOracle = "oracle" in grid.dataset; // Its arms are the solution and doing nothing, and it has no lift.
  const [without, withSkill] = isOracle ? ["Doing nothing", "The solution"] : ["Without the skill", "With the skill"];
  const viewer = make("div", "card pair"), body = make("tbody", ""), more = make("button", "more", "Show more cases");

  function chip(entry, pair) {
    const button = isOracle ? make("button", "chip", pair.attempt) : make("button", `chip ${tone(difference(pair))}`, signed(difference(pair)));
    button.title = `Attempt ${pair.attempt}`;
    button.onclick = event => {
      grid.querySelector("[aria-pressed=true]")?.removeAttribute("aria-pressed");
      button.setAttribute("aria-pressed", "true");
      const arms = make("div", "columns", trialView(without, pair.without), trialView(withSkill, pair.with));
      viewer.replaceChildren(make("h3", "", `Case ${entry.id}, attempt ${pair.attempt}`), make("pre", "", entry.prompt ?? "The prompt is not in this report."), ...titled("Reference", entry.reference), arms);
      if (event.isTrusted) viewer.scrollIntoView({ block: "nearest" });
    };
    return button;
  }

  function row(entry) {
    const pairs = pairsOf.get(entry.id).filter(Boolean), scored = pairs.filter(isScored).flatMap(pair => Array(pair.with.weight).fill(pair));
    const means = ["without", "with"].map(arm => make("td", "n", points(mean(scored.map(pair => pair[arm].score)))));
    const rest = pairs.length > ATTEMPTS_SHOWN && `and ${pairs.length - ATTEMPTS_SHOWN} more`;
    return make("tr", "", make("td", "", entry.id, entry.negative && make("span", "soft", " (negative)")), means,
      make("td", "n", !isOracle && signed(mean(scored.map(difference)))), make("td", "", pairs.slice(0, ATTEMPTS_SHOWN).map(pair => chip(entry, pair)), rest));
  }

  more.onclick = () => {
    body.append(...cases.slice(body.rows.length, body.rows.length + CASES_AT_ONCE).map(row));
    more.hidden = body.rows.length === cases.length;
  };
  const headings = ["Case", ...isOracle ? [without, withSkill, ""] : ["Without", "With", "Lift"], "Each attempt: choose one to read it"];
  const head = make("thead", "", make("tr", "", headings.map((text, index) => make("th", index % 4 ? "n" : "", text))));
  grid.replaceChildren(make("div", "card scrolls", make("table", "", head, body), more), viewer);
  more.click();
  body.querySelector(".chip")?.click();
}

async function unpack(section) {
  const packed = section?.querySelector("script");
  if (!packed) return;
  packed.remove();
  const text = atob(packed.textContent), bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  section.querySelectorAll(".grid").forEach(grid => fillGrid(grid, data));
}

function makeSortable(table, filter) {
  const body = table.tBodies[0], headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.onclick = () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach(other => other.ariaSort = null);
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = cell => cell.matches(".n, [data-key]") ? parseFloat((cell.dataset.key ?? cell.textContent).replaceAll(",", "")) || 0 : cell.textContent;
    const rows = [...body.rows].map(row => [key(row.cells[column]), row]);
    body.append(...rows.sort(([a], [b]) => sign * ((a > b) - (a < b))).map(([, row]) => row));
  });
  filter.oninput = () => {
    for (const row of body.rows) row.hidden = !row.querySelector("a").textContent.toLowerCase().includes(filter.value.toLowerCase());
  };
}

const filters = document.querySelectorAll("input");
document.querySelectorAll(".ranking").forEach((table, index) => makeSortable(table, filters[index]));
const showTarget = () => unpack(document.getElementById(location.hash.slice(1)));
addEventListener("hashchange", showTarget);
if (document.body.matches(".catalog")) showTarget();
else document.querySelectorAll(".skill").forEach(unpack);
