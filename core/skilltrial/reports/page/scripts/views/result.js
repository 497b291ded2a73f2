// One agent's result for one skill: what went wrong, the verdict, the cases, and the further figures.
import { hrefOf, NEWEST } from "page/address.js";
import { useDocument } from "page/documents.js";
import { capitalised, counted, date, dollars, percent, points, revision, whole } from "page/format.js";
import { html } from "page/html.js";
import { Cases } from "page/parts/cases.js";
import { Badge, Facts, IntervalBar, LiftFigure, ScoreBars, verdictOf } from "page/parts/lift.js";
import { Scrollable } from "page/parts/markdown.js";
import { Bullets, Notice, Notices, Pending, TROUBLES } from "page/parts/notices.js";

export function ResultView({ catalog, history, row, place, address }) {
  const { value: detail, error } = useDocument(row.document);
  if (!row.document) return html`<${NotInReport} place=${place} />`;
  if (!detail) return html`<${Pending} error=${error} />`;
  // A catalog of one skill opens here, so its own notices would not be seen.
  const isOnlySkill = catalog.results.every(each => each.skill === row.skill);
  const isSaid = ({ kind }) => TROUBLES.includes(kind) && detail.notices.some(notice => notice.kind === kind);
  const general = isOnlySkill ? catalog.notices.filter(notice => !isSaid(notice)) : [];
  return html`
    <${Notices} notices=${[...detail.notices, ...general]} catalog=${catalog} />
    <${OtherRuns} catalog=${catalog} history=${history} row=${row} place=${place} />
    ${row.kind === "triggers" && html`<${Triggers} detail=${detail} />`}
    ${row.kind !== "triggers" && row.plannedPairs > 0 && html`<${Headline} detail=${detail} />`}
    <${Cases} detail=${detail} place=${place} address=${address} isShared=${catalog.isShared} />
    <div class="panels">
      <${Figures} heading="Points out of 100" rows=${detail.scores} armNames=${detail.armNames} />
      <${Figures} heading="For one trial" rows=${detail.effort} armNames=${detail.armNames} />
      <${Panel} heading="Remarks" lines=${detail.remarks} />
      <${Panel} heading="What measuring cost" facts=${detail.spend} />
      <${Panel} heading="What was frozen" facts=${detail.facts} />
      <${Panel} heading="What was not tested" lines=${detail.notTested} />
    </div>
  `;
}

export function NotInReport({ place }) {
  return html`
    <${Notice} title="This report has only the figures of that run." remedy="\`skilltrial view\` has its cases and transcripts.">
      <a href=${hrefOf({ ...place, view: "history" })}>See the figures</a>
    <//>
  `;
}

// Says if this is not the skill's current result, or if some of its cases have been run again since. Its link keeps the
// rest of the `place`, such as a case.
export function OtherRuns({ catalog, history, row, place }) {
  if (!catalog.results.some(each => each.id === row.id)) {
    const what = row.verdict === "partial" ? "a run of chosen cases" : "an earlier run";
    const href = hrefOf({ ...place, run: undefined });
    return html`<${Notice} title=${html`This is ${what}, of ${date(row.date)}. <a href=${href}>See the current result</a>`} />`;
  }
  const newest = history.results.find(each => each.agent === row.agent);
  if (newest?.verdict !== "partial" || newest.id === row.id) return null;
  const href = hrefOf({ ...place, run: NEWEST });
  return html`<${Notice} title=${html`Chosen cases have been run since. <a href=${href}>Follow the newest run</a>`} />`;
}

function Headline({ detail: { row, result, armNames } }) {
  const pairs = counted(row.plannedPairs, "pair");
  const basis = row.pairs === row.plannedPairs ? pairs : `${whole(row.pairs)} of ${pairs}`;
  const facts = [
    row.costIncrease.value !== undefined && ["Cost of use", percent(row.costIncrease.value)],
    ["Spent on measuring", row.costUsd === undefined ? "unknown" : dollars(row.costUsd)],
    row.digest && ["Revision", revision(row)],
  ];
  return html`
    <section class="card headline" aria-label="Verdict">
      <div>
        <${Verdict} row=${row} result=${result} />
        ${row.kind === "oracle"
          ? html`<p class="summary">${capitalised(row.problem ?? "its tests pass its solution, and not doing nothing")}.</p>`
          : html`<${LiftFigure} lift=${row.lift} verdict=${row.verdict} basis=${basis} />`}
        ${row.phase === "Unfinished" && html`
          <label class="progress">
            <progress max=${row.plannedPairs} value=${row.pairs} />${whole(row.pairs)} of ${pairs} scored
          </label>
        `}
      </div>
      <div>
        <${ScoreBars} score=${row.score} armNames=${armNames} />
        <${Facts} kind="key-figures" facts=${facts.filter(Boolean)} />
      </div>
    </section>
  `;
}

function Verdict({ row, result }) {
  const agent = result.synthetic ? `${row.agent} (synthetic figures)` : row.agent;
  return html`<p><${Badge} verdict=${verdictOf(row)} /> <span class="soft">${agent}</span></p>`;
}

// A trigger set has no lift. It shows whether the skill is loaded when it should be, and only then.
function Triggers({ detail: { row, result } }) {
  const figure = (name, share, meaning) => html`
    <div>
      <p class="figure"><strong>${points(share?.value)}</strong> ${name}</p>
      ${share
        ? html`<p class="soft">95% interval ${points(share.low)} to ${points(share.high)}</p><p>${meaning(share)}</p>`
        : html`<p class="soft">No trial can show it.</p>`}
    </div>
  `;
  const part = ({ count, trials }) => `${whole(count)} of ${counted(trials, "trial")}`;
  return html`
    <section class="card headline triggers" aria-label="Verdict">
      <${Verdict} row=${row} result=${result} />
      ${figure("recall", result.triggers.recall, share => `${part(share)} that should load the skill did.`)}
      ${figure("precision", result.triggers.precision, share => `${part(share)} that loaded the skill should have.`)}
    </section>
  `;
}

function Figures({ heading, rows, armNames }) {
  return rows.length > 0 && html`
    <section class="card panel" aria-label=${heading}>
      <h2>${heading}</h2>
      <${Scrollable} label=${heading}><${FigureTable} rows=${rows} armNames=${armNames} /><//>
    </section>
  `;
}

function FigureTable({ rows, armNames }) {
  const hasBars = rows.some(row => row.lift);
  return html`
    <table class="figure-table">
      <thead>
        <tr>
          <td />
          ${[armNames.without, armNames.with, "Change"].map(name => html`<th scope="col" class="number">${name}</th>`)}
          ${hasBars && html`<td class="bar" />`}
        </tr>
      </thead>
      <tbody>
        ${rows.map(row => html`
          <tr>
            <th scope="row"><bdi>${row.name}</bdi>${row.explanation && html`<small>${row.explanation}</small>`}</th>
            ${[row.without, row.withSkill, row.change].map(text => html`<td class="number">${text}</td>`)}
            ${hasBars && html`<td class="bar"><${IntervalBar} lift=${row.lift} /></td>`}
          </tr>
        `)}
      </tbody>
    </table>
  `;
}

function Panel({ heading, lines = [], facts = {} }) {
  const entries = Object.entries(facts);
  if (!lines.length && !entries.length) return null;
  return html`
    <section class="card panel" aria-label=${heading}>
      <h2>${heading}</h2>
      ${lines.length ? html`<${Bullets} lines=${lines} />` : html`<${Facts} facts=${entries} />`}
    </section>
  `;
}
