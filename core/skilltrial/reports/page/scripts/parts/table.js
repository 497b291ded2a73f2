// A table that can be sorted and filtered, with both kept in the address. On a narrow screen its rows become cards.
import { useContext } from "preact/hooks";
import { amendAddress } from "page/address.js";
import { whole } from "page/format.js";
import { html, IsPrinting } from "page/html.js";

const ROWS_AT_FIRST = 50;
const byName = new Intl.Collator("en", { numeric: true }).compare;

// A column has a `heading` and a `cell(row)`. With a `key` and a `value(row)` it can be sorted by. Its `kind` is one of
// the classes name, number, bar and wide. Rows have an `id`.
export function Table({ label, columns, rows, address, rowClass, empty = "Nothing matches." }) {
  const isWhole = useContext(IsPrinting) || address.rows === "all";
  const shown = sorted(rows, columns, address.sort).slice(0, isWhole ? undefined : ROWS_AT_FIRST);
  const cell = (row, { kind = "", heading, cell }) =>
    kind === "name"
      ? html`<th scope="row" class="name">${cell(row)}</th>`
      : html`<td class=${kind} data-label=${heading}>${cell(row)}</td>`;
  return html`
    <div class="card listing">
      <table aria-label=${label}>
        <thead><tr>${columns.map(column => html`<${Heading} column=${column} sort=${address.sort} />`)}</tr></thead>
        <tbody>
          ${shown.map(row => html`
            <tr key=${row.id} class=${rowClass?.(row)}>${columns.map(column => cell(row, column))}</tr>
          `)}
        </tbody>
      </table>
      ${rows.length === 0 && html`<p class="empty">${empty}</p>`}
      ${shown.length < rows.length && html`
        <button class="more" onClick=${() => amendAddress({ rows: "all" })}>Show all ${whole(rows.length)}</button>
      `}
    </div>
  `;
}

function Heading({ column: { key, heading, kind = "", hint }, sort }) {
  // A browser leaves buttons out of the headings that it repeats on each sheet of paper.
  if (useContext(IsPrinting) || !key) return html`<th scope="col" class="unsortable ${kind}" title=${hint}>${heading}</th>`;
  const order = { [key]: "ascending", [`-${key}`]: "descending" }[sort];
  const toggle = () => amendAddress({ sort: order === "ascending" ? `-${key}` : key });
  return html`
    <th scope="col" class=${kind} aria-sort=${order} title=${hint}><button onClick=${toggle}>${heading}</button></th>
  `;
}

// Rows without a value come last in either order.
function sorted(rows, columns, sort = "") {
  const column = columns.find(({ key }) => key === sort.replace(/^-/, ""));
  if (!column) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  return rows.toSorted((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (typeof a === "string" ? byName(a, b) : a - b);
  });
}

export function Filter({ label, address }) {
  return html`
    <input type="search" dir="auto" placeholder=${label} aria-label=${label} value=${address.filter ?? ""}
      onInput=${event => amendAddress({ filter: event.target.value })} />
  `;
}

export function matchesFilter(address, ...texts) {
  const wanted = (address.filter ?? "").trim().toLowerCase();
  return texts.some(text => text.toLowerCase().includes(wanted));
}

// Buttons that set one option of the address. Each choice is a value and its label.
export function Choices({ label, option, choices, chosen }) {
  return html`
    <div class="choices" role="group" aria-label=${label}>
      ${choices.map(([value, text]) => html`
        <button key=${value} aria-pressed=${value === chosen} onClick=${() => amendAddress({ [option]: value })}>
          ${text}
        </button>
      `)}
    </div>
  `;
}
