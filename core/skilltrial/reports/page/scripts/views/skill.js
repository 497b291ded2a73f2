// Finds the result that an address names, and frames the views of one skill.
import { addressOf, findRow, hrefOf, NEWEST } from "page/address.js";
import { useDocument } from "page/documents.js";
import { signed } from "page/format.js";
import { html } from "page/html.js";
import { directionOf } from "page/parts/direction.js";
import { toneOfVerdict, verdictOf } from "page/parts/lift.js";
import { Notice, Pending } from "page/parts/notices.js";
import { CaseView } from "page/views/case.js";
import { ChangesView } from "page/views/changes.js";
import { HistoryView } from "page/views/history.js";
import { ResultView } from "page/views/result.js";

const VIEWS = new Map([["result", ResultView], ["history", HistoryView], ["changes", ChangesView]]);

export function SkillView({ catalog, address }) {
  const current = catalog.results.filter(row => row.skill === address.skill);
  const { value: history, error } = useDocument(current[0]?.skillDocument);
  if (!current.length) {
    if (catalog.unreadSkills) return html`<${Pending} />`;
    return html`<${NotFound} what="${catalog.noun} named “${address.skill}”" href="#/" />`;
  }
  if (!history) return html`<${Pending} error=${error} />`;
  const row = address.run === NEWEST
    ? findRow(history.results, { ...address, run: undefined })
    : findRow([...current, ...history.results], address);
  if (!row) {
    const what = ["result", address.agent && `of ${address.agent}`, address.run && `in the run ${address.run}`];
    return html`<${NotFound} what=${what.filter(Boolean).join(" ")} href=${hrefOf({ skill: address.skill })} />`;
  }
  // A link that names a run keeps to it. Any other follows the skill's current result.
  const place = { skill: row.skill, agent: row.agent, run: address.run };
  const properties = { key: JSON.stringify(place), catalog, history, row, place, address };
  if (address.view === "case") return html`<${CaseView} ...${properties} />`;
  return html`
    <h1><bdi>${row.skill}</bdi></h1>
    ${history.description && html`<p class="description" dir=${directionOf(history.description)}>${history.description}</p>`}
    <div class="skill-navigation">
      <${Tabs} place=${place} view=${address.view} history=${history} />
      ${address.view !== "history" && html`<${Agents} rows=${current} chosen=${row} catalog=${catalog} view=${address.view} />`}
    </div>
    <${VIEWS.get(address.view) ?? ResultView} ...${properties} />
  `;
}

function NotFound({ what, href }) {
  return html`<h1>Not found</h1><${Notice} title="There is no ${what} here."><a href=${href}>See what there is</a><//>`;
}

function Tabs({ place, view, history }) {
  const tabs = [["result", "Result"], ["history", "History"]];
  if (history.results.some(row => row.previous)) tabs.push(["changes", "Changes"]);
  return html`
    <nav class="tabs" aria-label="Views of the skill">
      ${tabs.map(([name, label]) => html`
        <a href=${hrefOf({ ...place, view: name })} aria-current=${name === view ? "page" : undefined}>${label}</a>
      `)}
    </nav>
  `;
}

function Agents({ rows, chosen, catalog, view }) {
  if (rows.length < 2) return null;
  return html`
    <nav class="choices" aria-label="Agents">
      ${rows.map(row => html`
        <a href=${hrefOf({ ...addressOf(row, catalog), view })} aria-current=${row.id === chosen.id ? "page" : undefined}>
          ${row.agent}${" "}
          <b class="toned ${toneOfVerdict(verdictOf(row))}">${row.verdict && row.pairs ? signed(row.lift.value) : verdictOf(row)}</b>
        </a>
      `)}
    </nav>
  `;
}
