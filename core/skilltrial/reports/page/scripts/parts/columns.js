// The columns that tables of results are made of.
import { counted, dollars, interval, percent, points, signed, toneOf, whole } from "page/format.js";
import { html } from "page/html.js";
import { Badge, IntervalBar, verdictOf } from "page/parts/lift.js";

export function numberColumn(key, heading, value, format, hint) {
  return { key, heading, hint, kind: "number", value, cell: row => format(value(row)) };
}

export const tonedChange = change => html`<b class="toned ${toneOf(change)}">${signed(change)}</b>`;

export function scoreColumns(without = "Without", withSkill = "With") {
  return [
    numberColumn("without", without, row => row.score.without, points),
    numberColumn("with", withSkill, row => row.score.with, points),
  ];
}

// All that qualifies a result's figures.
export function RowNotes({ row }) {
  const warnings = [
    row.caveat && `But ${row.caveat}`,
    row.lostTrials > 0 && `${counted(row.lostTrials, "trial")} lost`,
    row.problem,
  ];
  const notes = [row.summary, row.losingCases > 0 && counted(row.losingCases, "losing case")];
  const line = (parts, tone) =>
    parts.some(Boolean) && html`<small class="toned ${tone}">${parts.filter(Boolean).join(" · ")}</small>`;
  return [line(warnings, "unsure"), line(notes, "neutral")];
}

export const VERDICT = {
  key: "verdict",
  heading: "Verdict",
  kind: "verdict",
  value: verdictOf,
  cell: row => html`<${Badge} verdict=${verdictOf(row)} />${row.confirmed && html` <small>confirmed</small>`}`,
};

export const LIFT = numberColumn("lift", "Lift", row => row.lift.value, lift => html`<b>${signed(lift)}</b>`);

export const INTERVAL = {
  key: "interval",
  heading: "95% interval",
  kind: "bar",
  value: row => row.lift.low,
  cell: ({ lift, verdict }) => lift.value !== undefined && html`
    <div><${IntervalBar} lift=${lift} verdict=${verdict} /><small aria-hidden="true">${interval(lift)}</small></div>
  `,
};

export const COST_OF_USE = numberColumn(
  "cost", "Cost of use", row => row.costIncrease.value, percent, "What the skill adds to the agent's cost for a trial",
);
export const SPENT = numberColumn("spent", "Spent", row => row.costUsd, dollars, "What measuring it cost");
export const PAIRS = numberColumn("pairs", "Pairs", row => row.pairs, whole);
