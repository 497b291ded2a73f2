// What `route` or `improve` has found, and the links that lead there from the catalog.
import { hrefOf } from "page/address.js";
import { html } from "page/html.js";
import { DiffLines } from "page/parts/diff.js";
import { Bullets, Notice } from "page/parts/notices.js";
import { Filter, matchesFilter, Table } from "page/parts/table.js";

const ROWS_WORTH_A_FILTER = 10;

export function StudyLinks({ studies }) {
  return studies.length > 0 && html`
    <div class="panels equal">
      ${studies.map(study => html`
        <div key=${study.id} class="card panel">
          <h3><a href=${hrefOf({ study: study.id })}><bdi>${study.title}</bdi></a></h3>
          <p>${study.failures.length > 0 && "The gate failed. "}${study.headline}</p>
        </div>
      `)}
    </div>
  `;
}

export function StudyView({ catalog, address }) {
  const study = catalog.studies.find(each => each.id === address.study);
  if (!study) return html`<${Notice} kind="failed" title="There is no such routing or improvement here." />`;
  const isLong = study.tables.some(table => table.rows.length > ROWS_WORTH_A_FILTER);
  return html`
    <h1><bdi>${study.title}</bdi></h1>
    ${study.failures.length > 0 && html`<${Notice} kind="gate-failed" title="The gate failed." causes=${study.failures} />`}
    <div class="card panel">
      <h2>${study.headline}</h2>
      <${Bullets} lines=${study.remarks} />
    </div>
    ${isLong && html`<div class="controls" role="search"><${Filter} label="Filter the rows" address=${address} /></div>`}
    ${study.tables.map(table => html`<${StudyTable} key=${table.title} ...${table} address=${address} />`)}
    ${study.patch && html`
      <section aria-label="Patch">
        <h2>Patch</h2>
        <div class="card"><${DiffLines} text=${study.patch.trimEnd()} /></div>
      </section>
    `}
  `;
}

function StudyTable({ title, headings, rows, address }) {
  const columns = headings.map((heading, at) => ({
    heading,
    kind: at ? "" : "name",
    cell: row => html`<bdi>${row.cells[at]}</bdi>`,
  }));
  const matching = rows.map((cells, id) => ({ id, cells })).filter(row => matchesFilter(address, ...row.cells));
  return html`
    <section class="study" aria-label=${title}>
      <h2>${title}</h2>
      <${Table} label=${title} columns=${columns} rows=${matching} address=${address} />
    </section>
  `;
}
