// What changed between two revisions of a skill: its scores, its cases and its files.
import { addressOf, amendAddress } from "page/address.js";
import { useDocument } from "page/documents.js";
import { capitalised, counted, date, interval, points, revision, signed } from "page/format.js";
import { html } from "page/html.js";
import { hrefOfCase } from "page/parts/cases.js";
import { Code } from "page/parts/code.js";
import { numberColumn, tonedChange } from "page/parts/columns.js";
import { Icon } from "page/parts/icons.js";
import { Badge, Facts, LiftFigure, ScoreBars } from "page/parts/lift.js";
import { Notice, Pending } from "page/parts/notices.js";
import { Table } from "page/parts/table.js";
import { isServed } from "page/sources.js";

const CHANGE_TONES = { added: "helps", removed: "harms", changed: "neutral" };

export function ChangesView({ catalog, history, row, address }) {
  const runs = history.results.filter(each => each.agent === row.agent && each.run);
  const previous = runs.find(each => each.id === row.id)?.previous;
  const old = runs.find(each => (address.old ? each.run === address.old : each.id === previous));
  // A static report holds only the changes from each revision to the next.
  const newer = isServed ? runs : runs.filter(each => each.previous || each.id === row.id);
  const older = runs.filter(each => (isServed ? each.id !== row.id : each.id === previous));
  return html`
    <div class="controls">
      <${RunChoice} label="From" runs=${older} chosen=${old} onChoice=${run => amendAddress({ old: run })} />
      <${RunChoice} label="To" runs=${newer} chosen=${row} onChoice=${run => amendAddress({ run, old: undefined })} />
    </div>
    ${old
      ? html`<${Changes} key="${old.id} ${row.id}" name="changes/${old.id}/${row.id}" catalog=${catalog} address=${address} />`
      : html`<${Notice} title="There is no earlier revision under ${row.agent} to compare this one with." />`}
  `;
}

function RunChoice({ label, runs, chosen, onChoice }) {
  return html`
    <label>
      ${label}
      <select value=${chosen?.run ?? ""} onChange=${event => onChoice(event.target.value)}>
        ${runs.map(row => html`<option value=${row.run}>${revision(row)}, ${date(row.date)}</option>`)}
      </select>
    </label>
  `;
}

function Changes({ name, catalog, address }) {
  const { value: changes, error } = useDocument(name);
  if (!changes) return html`<${Pending} error=${error} />`;
  const { notes, differences, edits, files } = changes;
  const cases = changes.cases.map(entry => ({ ...entry, id: entry.case }));
  const edited = Object.entries(edits).map(([edit, ids]) => `${capitalised(edit)}: ${ids.join(", ")}`);
  return html`
    ${notes.map(note => html`<${Notice} kind="caveat" title="${capitalised(note)}." />`)}
    ${differences.length > 0 && html`<${Notice} title="More than the skill's files differs." causes=${differences} />`}
    ${changes.pairs > 0 && html`<${Headline} changes=${changes} />`}
    ${(changes.pairs > 0 || cases.length > 0) && html`<h2>${counted(cases.length, "case")} changed</h2>`}
    ${cases.length > 0 && html`
      <${Table} label="Cases that changed" columns=${caseColumns(changes, catalog)} rows=${cases} address=${address} />
    `}
    ${edited.length > 0 && html`<${Notice} title="These cases are not the same in both, so they are left out." causes=${edited} />`}
    ${files.length > 0 && html`<h2>${counted(files.length, "file")} changed</h2>`}
    ${files.map(file => html`<${FileChange} key=${file.path} ...${file} />`)}
  `;
}

function Headline({ changes }) {
  const { verdict, scoreChange, liftChange, old } = changes;
  const score = { without: old.score.with, with: changes.new.score.with };
  const armNames = { without: `Before, at ${revision(old)}`, with: `After, at ${revision(changes.new)}` };
  const facts = [["Change in lift", signed(liftChange.value)], ["Its 95% interval", interval(liftChange)]];
  return html`
    <section class="card headline" aria-label="Change">
      <div>
        <p><${Badge} verdict=${verdict} /> <span class="soft">${changes.new.agent}</span></p>
        <${LiftFigure} lift=${scoreChange} verdict=${verdict} unit="points with the skill" basis=${counted(changes.pairs, "pair")} />
      </div>
      <div>
        <${ScoreBars} score=${score} armNames=${armNames} />
        <${Facts} kind="key-figures" facts=${facts} />
      </div>
    </section>
  `;
}

function caseColumns(changes, catalog) {
  const linked = (row, entry, text) =>
    row.document ? html`<a href=${hrefOfCase(addressOf(row, catalog), entry)}>${text}</a>` : text;
  const score = (key, heading, row) => ({
    ...numberColumn(key, heading, entry => entry[key]),
    cell: entry => linked(row, entry, points(entry[key])),
  });
  const change = ({ before, after }) => (before === undefined || after === undefined ? undefined : after - before);
  const name = entry => html`
    ${linked(changes.new, entry, html`<bdi>${entry.id}</bdi>`)}
    ${entry.causeAfter && html`<small class="why">now: ${entry.causeAfter.replace("-", " ")}</small>`}
    ${entry.causeBefore && html`<small>before: ${entry.causeBefore.replace("-", " ")}</small>`}
  `;
  return [
    { key: "case", heading: "Case", kind: "name", value: entry => entry.id, cell: name },
    score("before", "Before", changes.old),
    score("after", "After", changes.new),
    numberColumn("change", "Change", change, tonedChange),
  ];
}

function FileChange({ path, change, diff }) {
  return html`
    <div class="file">
      <div class="file-head">
        <span class="file-name"><${Icon} name="file" /><bdi>${path}</bdi></span>
        <span class="badge ${CHANGE_TONES[change]}">${change}</span>
      </div>
      ${diff
        ? html`<${Code} text=${diff} language="diff" maxLines=${80} />`
        : html`<p class="remark">It has no lines of text to compare.</p>`}
    </div>
  `;
}
