// All the skills or tasks: what went wrong, how many help, and then each agent's results.
import { addressOf, amendAddress, hrefOf } from "page/address.js";
import { counted, dollars, whole } from "page/format.js";
import { html } from "page/html.js";
import { Badge, toneOfVerdict } from "page/parts/lift.js";
import { Notice, Notices, TROUBLES } from "page/parts/notices.js";
import { Choices, Filter, matchesFilter } from "page/parts/table.js";
import { AgentResults } from "page/views/rankings.js";
import { StudyLinks } from "page/views/study.js";

const NO_AGENT = "-";
const VERDICTS = ["helps", "harms", "no-effect", "inconclusive"];

const isTroubled = row => row.phase !== "Complete" || row.lostTrials > 0;

function isChosen(row, only) {
  if (only === "troubled") return isTroubled(row);
  if (only === "unearned") return Boolean(row.unearned);
  return !only || row.verdict === only;
}

// The agent with the most results comes first.
function groupedByAgent(rows) {
  return [...Map.groupBy(rows, row => row.agent)].sort(([, first], [, second]) => second.length - first.length);
}

export function CatalogView({ catalog, address }) {
  const hrefOfRow = row => hrefOf(addressOf(row, catalog));
  const agents = groupedByAgent(catalog.results).map(([agent]) => agent);
  const rows = catalog.results.filter(row => !address.agent || row.agent === address.agent);
  const matching = rows.filter(row => isChosen(row, address.only) && matchesFilter(address, row.skill));
  const byAgent = groupedByAgent(matching).sort(([first], [second]) => agents.indexOf(first) - agents.indexOf(second));
  const firstRanking = byAgent.find(([, own]) => own.some(row => row.rank))?.[1];
  const troubles = catalog.notices.filter(notice => TROUBLES.includes(notice.kind));
  return html`
    <h1>${catalog.title}</h1>
    ${troubles.map(notice => html`<${Trouble} notice=${notice} catalog=${catalog} hrefOfRow=${hrefOfRow} />`)}
    <${Notices} notices=${catalog.notices.filter(notice => !troubles.includes(notice))} catalog=${catalog} />
    ${catalog.unreadSkills > 0 && html`<${Unread} catalog=${catalog} />`}
    <${StudyLinks} studies=${catalog.studies} />
    ${catalog.results.length === 0 && !catalog.unreadSkills && !catalog.studies.length && html`
      <${Notice} title="Nothing has been run yet." remedy="A run appears here as it starts." command="skilltrial run PATH" />
    `}
    ${rows.some(row => row.kind === "skill") && html`<${Tiles} rows=${rows} catalog=${catalog} address=${address} />`}
    ${catalog.results.length > 0 && html`<${Controls} agents=${agents} rows=${rows} address=${address} />`}
    ${byAgent.map(([agent, own]) => html`
      <${AgentResults} key=${agent} agent=${agent} rows=${own} catalog=${catalog} address=${address} hrefOfRow=${hrefOfRow}
        isFirstRanking=${own === firstRanking} />
    `)}
    ${catalog.results.length > 0 && matching.length === 0 && html`<p class="card empty">Nothing matches.</p>`}
  `;
}

function Controls({ agents, rows, address }) {
  const choices = [[undefined, "All agents"], ...agents.map(agent => [agent, agent === NO_AGENT ? "Not measured" : agent])];
  const troubled = rows.filter(isTroubled).length;
  const only = { troubled: "incomplete results", unearned: "those that do not earn their place" }[address.only] ?? address.only;
  return html`
    <div class="controls" role="search">
      ${choices.length > 2 && html`<${Choices} label="Agent" option="agent" choices=${choices} chosen=${address.agent} />`}
      ${only && html`<button class="button" onClick=${() => amendAddress({ only: undefined })}>Only ${only}: show all</button>`}
      ${!only && troubled > 0 && html`
        <button class="button" onClick=${() => amendAddress({ only: "troubled" })}>List the ${whole(troubled)} incomplete</button>
      `}
      <${Filter} label="Filter by name" address=${address} />
    </div>
  `;
}

// Each cause of such a notice begins with the name of a skill.
function Trouble({ notice, catalog, hrefOfRow }) {
  const troubled = catalog.results.filter(isTroubled);
  const causes = notice.causes.map(cause => {
    const row = troubled.find(each => cause.startsWith(`${each.skill}: `));
    return row ? html`<a href=${hrefOfRow(row)}><bdi>${row.skill}</bdi></a>${cause.slice(row.skill.length)}` : cause;
  });
  return html`<${Notice} ...${notice} causes=${causes} />`;
}

// A tile that counts results also filters the tables.
function Tiles({ rows, catalog, address: { only, agent } }) {
  const confirmed = html` <small>${whole(rows.filter(row => row.confirmed).length)} confirmed</small>`;
  const tile = (choice, label) => html`
    <button class="card tile ${toneOfVerdict(choice)}" aria-pressed=${only === choice}
      onClick=${() => amendAddress({ only: only === choice ? undefined : choice })}>
      <strong>${whole(rows.filter(row => isChosen(row, choice)).length)}</strong>
      <span>${label}</span>
    </button>
  `;
  const spent = agent ? rows.reduce((sum, row) => sum + row.costUsd, 0) : catalog.costUsd;
  return html`
    <div class="tiles">
      ${VERDICTS.map(verdict => tile(verdict, html`<${Badge} verdict=${verdict} />${verdict === "helps" && confirmed}`))}
      ${tile("unearned", html`<small>do not earn their place</small>`)}
      <div class="card tile">
        <strong>${Number.isFinite(spent) ? dollars(spent) : "Unknown"}</strong>
        <small>spent on measuring</small>
      </div>
    </div>
  `;
}

function Unread({ catalog: { unreadSkills, noun } }) {
  const title = `Still reading the trials of ${counted(unreadSkills, noun)}. Until then, each shows what its last run stored.`;
  return html`<div class="unread"><${Notice} title=${title} /></div>`;
}
