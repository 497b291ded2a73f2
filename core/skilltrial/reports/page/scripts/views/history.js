// A skill's lift and cost over its revisions, under each agent and model.
import { addressOf, hrefOf } from "page/address.js";
import { date, dollars, revision, signed, whole } from "page/format.js";
import { html } from "page/html.js";
import { amountAxis, liftAxis, OverRevisions, seriesClass } from "page/parts/charts.js";
import { COST_OF_USE, INTERVAL, LIFT, PAIRS, RowNotes, SPENT, VERDICT } from "page/parts/columns.js";
import { Table } from "page/parts/table.js";

export function HistoryView({ catalog, history, address }) {
  const hrefOfRow = row => hrefOf(addressOf(row, catalog));
  const name = row => html`
    ${row.document ? html`<a href=${hrefOfRow(row)}>${date(row.date)}</a>` : date(row.date)}
    <${RowNotes} row=${row} />
  `;
  const version = row => html`
    <code>${revision(row)}</code>
    ${row.commit && html`<small>commit ${row.commit.slice(0, 7)}</small>`}
    ${row.previous && html`<small><a href=${hrefOf({ ...addressOf(row, catalog), view: "changes" })}>What changed</a></small>`}
  `;
  const columns = [
    { key: "date", heading: "Run", kind: "name", value: row => row.date, cell: name },
    { key: "agent", heading: "Agent", kind: "agent", value: row => row.agent, cell: row => row.agent },
    { heading: "Revision", kind: "revision", cell: version },
    ...[VERDICT, LIFT, INTERVAL, COST_OF_USE, SPENT, PAIRS],
  ];
  const measured = history.results.filter(row => row.lift.value !== undefined && row.verdict !== "partial");
  return html`
    <${Charts} rows=${measured.toReversed()} hrefOfRow=${hrefOfRow} />
    <${Table} label="Runs" columns=${columns} rows=${history.results} address=${address} />
  `;
}

// The oldest row comes first.
function Charts({ rows, hrefOfRow }) {
  if (!rows.length) return null;
  const revisions = [...new Set(rows.map(revision))];
  const byAgent = Map.groupBy(rows, row => row.agent);
  // Of an agent's results for one revision, the newest of those with the most pairs is drawn.
  const drawn = [...byAgent.values()].map(own =>
    revisions.flatMap(name => own.filter(row => revision(row) === name).toSorted((a, b) => a.pairs - b.pairs).slice(-1)),
  );
  const seriesOf = estimate =>
    drawn.map(own =>
      own
        .map(row => ({ revision: revisions.indexOf(revision(row)), href: hrefOfRow(row), estimate: estimate(row) }))
        .filter(point => point.estimate.value !== undefined),
    );
  const isPriced = rows.every(row => row.trialCostUsd.with !== undefined);
  const [costName, field, format] = isPriced ? ["Cost", "trialCostUsd", dollars] : ["Tokens", "trialTokens", whole];
  const costs = seriesOf(row => ({ value: row[field].with }));
  const amounts = costs.flat().map(point => point.estimate.value);
  const lifts = drawn.flat().flatMap(({ lift }) => [lift.low ?? lift.value, lift.high ?? lift.value]);
  const chart = (label, series, y, formatValue) => html`
    <section class="card panel" aria-label=${label}>
      <h2>${label}</h2>
      <${OverRevisions} label="${label}, by revision" revisions=${revisions} series=${series} y=${y} format=${formatValue} />
      <ul class="legend">${[...byAgent.keys()].map((agent, number) => html`<li class=${seriesClass(number)}>${agent}</li>`)}</ul>
    </section>
  `;
  return html`
    <div class="panels equal">
      ${chart("Lift, with its 95% interval", seriesOf(row => row.lift), liftAxis(lifts), signed)}
      ${amounts.length > 0 && chart(`${costName} of one trial with the skill`, costs, amountAxis(amounts, format), format)}
    </div>
  `;
}
