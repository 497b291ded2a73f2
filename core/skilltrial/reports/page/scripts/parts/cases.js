// A result's cases, losers first, each with a chip for each attempt.
import { hrefOf } from "page/address.js";
import { counted, points, signed, toneOf, whole } from "page/format.js";
import { html } from "page/html.js";
import { numberColumn, scoreColumns, tonedChange } from "page/parts/columns.js";
import { directionOf, Quoting } from "page/parts/direction.js";
import { plainText } from "page/parts/markdown.js";
import { Notice } from "page/parts/notices.js";
import { Choices, Filter, matchesFilter, Table } from "page/parts/table.js";

const MAX_CHIPS = 20;
const NOTE = "A case is losing if the skill fell short in some attempt. Each attempt shows its own lift.";
const ABSENT_NOTE = " One with a dashed outline has no transcripts here.";

export const hasTranscript = attempt => Object.values(attempt.trials).some(trial => trial.document);

export function hrefOfCase(place, entry, attempt) {
  return hrefOf({ ...place, view: "case", caseId: entry.id, attempt: attempt?.attempt });
}

// The tone of an attempt, and a word or a figure for it.
export function outcomeOf({ trials, difference }, entry, kind) {
  const statuses = Object.values(trials).map(trial => trial.status);
  if (statuses.includes("lost")) return ["unsure", "lost"];
  if (difference !== undefined) return [toneOf(difference), signed(difference, 0)];
  const loaded = trials.with?.skillLoaded;
  if (kind === "triggers" && loaded !== undefined) {
    return [loaded === entry.negative ? "harms" : "helps", loaded ? "loaded" : "not loaded"];
  }
  const [only, ...others] = Object.values(trials);
  if (only?.score !== undefined && !others.length) return ["neutral", `${points(only.score, 0)} points`];
  return ["neutral", statuses.some(status => status !== "not-run") ? "unscored" : "not run"];
}

// `place` is the address of the result.
export function Cases({ detail, place, address, isShared }) {
  const { cases, casesNotice } = detail;
  const losers = cases.filter(entry => entry.isLoser);
  const rows = (address.only === "losers" ? losers : cases).filter(entry => matchesFilter(address, entry.id, ...entry.why));
  const choices = [[undefined, `All ${whole(cases.length)}`], ["losers", `Losing ${whole(losers.length)}`]];
  const losing = html`, <span class="toned harms">${whole(losers.length)} losing</span>`;
  if (!cases.length) return casesNotice && html`<${Notice} ...${casesNotice} />`;
  return html`
    <section aria-label="Cases">
      <div class="section-head">
        <h2>${counted(cases.length, "case")}${losers.length > 0 && losing}</h2>
        ${losers.length > 0 && html`<${Choices} label="Cases to show" option="only" choices=${choices} chosen=${address.only} />`}
        <${Filter} label="Filter the cases" address=${address} />
      </div>
      ${casesNotice && html`<${Notice} ...${casesNotice} />`}
      <${Table} label="Cases" columns=${columnsOf(detail, place, isShared)} rows=${rows} address=${address}
        rowClass=${entry => (entry.isLoser ? "loser" : "")} />
      ${["skill", "task"].includes(detail.row.kind) && html`<p class="footnote">${NOTE}${casesNotice && ABSENT_NOTE}</p>`}
    </section>
  `;
}

function columnsOf({ row: { kind }, armNames }, place, isShared) {
  const name = entry => html`
    ${isShared ? html`<bdi>${entry.id}</bdi>` : html`<a href=${hrefOfCase(place, entry)}><bdi>${entry.id}</bdi></a>`}
    <${CaseMarks} entry=${entry} />
    ${entry.prompt && html`<${Excerpt} text=${plainText(entry.prompt).slice(0, 200)} />`}
    ${entry.why.map(reason => html`<small class="why"><${Quoting} text=${reason} /></small>`)}
    ${lossesOf(entry).map(cause => html`<small class="toned unsure">lost: ${cause}</small>`)}
  `;
  const chips = entry => html`
    <div class="chips">
      ${entry.attempts.slice(0, MAX_CHIPS).map(attempt => html`
        <${Chip} key=${attempt.attempt} attempt=${attempt} entry=${entry} kind=${kind} place=${place} />
      `)}
      ${entry.attempts.length > MAX_CHIPS && html`<small>and ${whole(entry.attempts.length - MAX_CHIPS)} more</small>`}
    </div>
  `;
  const lift = numberColumn("lift", "Lift", entry => entry.lift, tonedChange);
  return [
    { key: "case", heading: "Case", kind: "name", value: entry => entry.id, cell: name },
    ...(kind === "triggers" ? [] : scoreColumns(armNames.without, armNames.with)),
    ...(kind === "triggers" || kind === "oracle" ? [] : [lift]),
    { heading: "Attempts", kind: "wide", cell: chips },
  ];
}

function Excerpt({ text }) {
  return html`<small class="excerpt" dir=${directionOf(text)}>${text}</small>`;
}

function lossesOf({ attempts }) {
  const trials = attempts.flatMap(attempt => Object.values(attempt.trials));
  return [...new Set(trials.filter(trial => trial.status === "lost").map(trial => trial.cause))];
}

export function CaseMarks({ entry }) {
  if (entry.wronglyLoaded) return html` <span class="badge harms">negative, but loaded the skill</span>`;
  return entry.negative && html` <span class="badge neutral">negative</span>`;
}

// The keyboard reaches an attempt through its case, so that one row is one stop.
function Chip({ attempt, entry, kind, place }) {
  const [tone, text] = outcomeOf(attempt, entry, kind);
  const label = `Attempt ${attempt.attempt}: ${text}`;
  if (!hasTranscript(attempt)) {
    return html`<span class="chip absent ${tone}" title="${label}, with no transcript here">${text}</span>`;
  }
  const href = hrefOfCase(place, entry, attempt);
  return html`<a class="chip ${tone}" href=${href} title=${label} aria-label=${label} tabindex="-1">${text}</a>`;
}
