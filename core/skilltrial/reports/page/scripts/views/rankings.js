// One agent's part of the catalog: its ranking of skills, its suite of tasks, or the oracle's findings.
import { useContext } from "preact/hooks";
import { amendAddress } from "page/address.js";
import { counted, percent, signed, whole } from "page/format.js";
import { html, IsPrinting } from "page/html.js";
import { LiftAgainstCost } from "page/parts/charts.js";
import { COST_OF_USE, INTERVAL, LIFT, numberColumn, PAIRS, RowNotes, scoreColumns, SPENT, VERDICT } from "page/parts/columns.js";
import { Badge, LiftFigure, ScoreBars } from "page/parts/lift.js";
import { Bullets, Notice } from "page/parts/notices.js";
import { Table } from "page/parts/table.js";

const MAX_UNEARNED = 5;
const RANKING_NOTE = `The rank follows the shrunken lift, which draws skills with few cases towards the mean. Confirmed:
  it helps with false discoveries held to 5% over all these skills. Cost of use: what the skill adds to the agent's cost
  for a trial. Spent: what measuring it cost.`;
const TASKS_NOTE = "A task's own verdict takes at least five pairs, and among many tasks some verdicts are luck.";
const ORACLE_NOTE = "A task is sound if its tests pass its solution, and do not pass doing nothing.";

// Only the first ranking explains its columns.
export function AgentResults({ agent, rows, catalog, address, hrefOfRow, isFirstRanking }) {
  const suite = catalog.suites.find(each => each.agent === agent);
  const ranked = rows.filter(row => row.rank).toSorted((a, b) => a.rank - b.rank);
  const hasOverview = ranked.length > 1 && !address.filter && !address.only;
  const isOracle = rows.some(row => row.kind === "oracle");
  const name = {
    key: "name",
    heading: isOracle || suite ? "Task" : "Skill",
    kind: "name",
    value: row => row.skill,
    cell: row => html`
      <a href=${hrefOfRow(row)}><bdi>${row.skill}</bdi></a>
      <${RowNotes} row=${row} />
      ${address.only === "unearned" && html`<small class="why">${row.unearned}</small>`}
    `,
  };
  const { heading, columns, note } = isOracle ? findingsTable(name, catalog) : resultsTable(name, agent, rows, suite);
  return html`
    <section aria-label=${heading}>
      <h2>${heading}</h2>
      ${suite && html`<${Suite} ...${suite} />`}
      ${hasOverview && html`<${Overview} agent=${agent} rows=${ranked} hrefOfRow=${hrefOfRow} />`}
      <${Table} label=${heading} columns=${columns} rows=${[...ranked, ...rows.filter(row => !row.rank)]} address=${address} />
      ${note && (note !== RANKING_NOTE || isFirstRanking) && html`<p class="footnote">${note}</p>`}
    </section>
  `;
}

function findingsTable(name, catalog) {
  const columns = [name, { ...VERDICT, heading: "Finding" }, ...scoreColumns("Doing nothing", "The solution")];
  return { heading: catalog.soundness ?? "The oracle's findings", columns, note: ORACLE_NOTE };
}

function resultsTable(name, agent, rows, suite) {
  if (rows.every(row => row.kind === "unmeasured")) return { heading: "Not measured", columns: [name, VERDICT] };
  const figures = [name, VERDICT, ...scoreColumns(), LIFT, INTERVAL];
  if (!rows.some(row => row.rank)) {
    return { heading: agent, columns: [...figures, COST_OF_USE, SPENT, PAIRS], note: suite && TASKS_NOTE };
  }
  const rank = { ...numberColumn("rank", "Rank", row => row.rank, whole), kind: "number rank" };
  const shrunken = numberColumn("shrunken", "Shrunken", row => row.shrunkLift, signed);
  return { heading: agent, columns: [rank, ...figures, shrunken, COST_OF_USE, SPENT, PAIRS], note: RANKING_NOTE };
}

function Suite({ suite, remarks }) {
  const basis = `${counted(suite.tasks, "task")} and ${counted(suite.pairs, "pair")}`;
  return html`
    ${suite.caveat && html`<${Notice} kind="caveat" title="But ${suite.caveat}." />`}
    <div class="card headline">
      <div>
        <p><${Badge} verdict=${suite.verdict} /> <span class="soft">over the suite, with every task counting equally</span></p>
        <${LiftFigure} lift=${suite.lift} verdict=${suite.verdict} basis=${basis} />
      </div>
      <div>
        <${ScoreBars} score=${suite.score} armNames=${{ without: "Without the skills", with: "With the skills" }} />
        <${Bullets} lines=${remarks} />
      </div>
    </div>
  `;
}

function Overview({ agent, rows, hrefOfRow }) {
  const priced = rows.filter(row => row.costIncrease.value !== undefined);
  const unearned = rows.filter(row => row.unearned).toReversed();
  const shown = unearned.slice(0, useContext(IsPrinting) ? undefined : MAX_UNEARNED);
  return html`
    <div class="panels">
      ${priced.length > 0 && html`
        <div class="card panel">
          <h3>Lift against cost</h3>
          <${LiftAgainstCost} rows=${priced} hrefOfRow=${hrefOfRow} />
          <p class="caption">The agent's cost with the skill, as a multiple of its cost without</p>
        </div>
      `}
      <div class="card panel">
        <h3>Skills that do not earn their place</h3>
        <ul class="unearned">
          ${shown.map(row => html`
            <li key=${row.id}>
              <a href=${hrefOfRow(row)}><bdi>${row.skill}</bdi></a>
              <span class="number">${signed(row.lift.value)} points, ${percent(row.costIncrease.value)} cost</span>
              <small>${row.unearned}</small>
            </li>
          `)}
        </ul>
        ${unearned.length === 0 && html`<p class="soft">None, on this evidence.</p>`}
        ${shown.length < unearned.length && html`
          <button class="link" onClick=${() => amendAddress({ only: "unearned", agent })}>List all ${whole(unearned.length)}</button>
        `}
      </div>
    </div>
  `;
}
