// One case: what was asked, and the two trials of an attempt side by side.
import { useLayoutEffect, useRef } from "preact/hooks";
import { hrefOf, hrefWith } from "page/address.js";
import { useDocument } from "page/documents.js";
import { signed, toneOf, whole } from "page/format.js";
import { html } from "page/html.js";
import { CaseMarks, hasTranscript, hrefOfCase, outcomeOf } from "page/parts/cases.js";
import { Icon } from "page/parts/icons.js";
import { Markdown } from "page/parts/markdown.js";
import { Notice, Notices, Pending } from "page/parts/notices.js";
import { Choices } from "page/parts/table.js";
import { Trial } from "page/parts/trial.js";
import { NotInReport, OtherRuns } from "page/views/result.js";

const ARMS = ["without", "with"];
const ARROWS = { ArrowLeft: -1, ArrowRight: 1 };
const LISTED_CASES = 50;

export function CaseView({ catalog, history, row, place, address }) {
  const { value: detail, error } = useDocument(row.document);
  if (!row.document) return html`<${NotInReport} place=${place} />`;
  if (!detail) return html`<${Pending} error=${error} />`;
  const position = detail.cases.findIndex(entry => entry.id === address.caseId);
  if (position < 0) {
    return html`
      <h1>Not found</h1>
      <${Notice} title="This result has no case “${address.caseId}”."><a href=${hrefOf(place)}>See its cases</a><//>
    `;
  }
  const entry = detail.cases[position];
  const synthetic = detail.result?.synthetic && " (synthetic figures)";
  return html`
    <div class="case">
      <div class="case-head">
        <h1><bdi>${entry.id}</bdi><${CaseMarks} entry=${entry} /></h1>
        <${Neighbours} cases=${detail.cases} position=${position} place=${place} />
      </div>
      <p class="description">A case of <bdi>${row.skill}</bdi>, under ${row.agent}${synthetic}</p>
      <${Notices} notices=${[]} catalog=${catalog} />
      <${OtherRuns} catalog=${catalog} history=${history} row=${row} place=${{ ...place, view: "case", caseId: entry.id }} />
      ${entry.why.length > 0 && html`<${Notice} kind="failed" title="Why it lost" causes=${entry.why} />`}
      <${Request} entry=${entry} />
      <${Attempts} key=${entry.id} entry=${entry} detail=${detail} address=${address} />
    </div>
    <${CaseList} cases=${detail.cases} position=${position} place=${place} />
  `;
}

function Request({ entry }) {
  const texts = [["Prompt", entry.prompt], ["Reference", entry.reference]].filter(([, markup]) => markup?.length);
  return texts.length > 0 && html`
    <div class="card panel request">
      ${texts.map(([heading, markup]) => html`<h2>${heading}</h2><${Markdown} markup=${markup} />`)}
    </div>
  `;
}

// It is the attempt that shows why the case lost, if that can be read.
function mostTelling({ attempts, worstAttempt }) {
  const readable = attempts.filter(hasTranscript);
  return (readable.find(each => each.attempt === worstAttempt) ?? readable[0] ?? attempts[0])?.attempt;
}

function Attempts({ entry, detail, address }) {
  const first = useRef(); // A worse attempt that finishes later must not take the place of the one being read.
  if (!entry.attempts.some(each => each.attempt === first.current)) first.current = mostTelling(entry);
  const number = Number(address.attempt ?? first.current);
  const attempt = entry.attempts.find(each => each.attempt === number);
  const mayLackArm = detail.row.kind === "triggers" || detail.row.verdict === "partial";
  const ownArms = attempt && mayLackArm ? ARMS.filter(arm => attempt.trials[arm]) : ARMS;
  const arms = ownArms.includes(address.arm) ? [address.arm] : ownArms;
  const attempts = entry.attempts.map(each => {
    const [tone, text] = outcomeOf(each, entry, detail.row.kind);
    return [each.attempt, html`Attempt ${each.attempt} <b class="toned ${tone}">${text}</b>`];
  });
  const armChoices = [[undefined, "Both"], ...ARMS.map(arm => [arm, detail.armNames[arm]])];
  return html`
    <div class="controls">
      ${attempts.length > 1 && html`<${Choices} label="Attempt" option="attempt" choices=${attempts} chosen=${number} />`}
      ${address.file && html`<a class="button" href=${hrefWith({ file: undefined })}>Show the whole transcripts</a>`}
      ${ownArms.length > 1 && html`<${Choices} label="Arms" option="arm" choices=${armChoices} chosen=${address.arm} />`}
    </div>
    ${attempt && !hasTranscript(attempt) && detail.casesNotice && html`<${Notice} ...${detail.casesNotice} />`}
    <div class="pair" style=${{ "--arms": arms.length }}>
      ${arms.map(arm => html`
        <${Trial} key="${number} ${arm}" arm=${arm} armName=${detail.armNames[arm]} row=${attempt?.trials[arm]}
          isNegative=${entry.negative} attempt=${number} filePath=${address.file} />
      `)}
    </div>
  `;
}

// The arrow keys lead to them too, unless the element in focus has a use for those.
function Neighbours({ cases, position, place }) {
  useLayoutEffect(() => {
    function go(event) {
      const entry = cases[position + ARROWS[event.key]];
      const isModified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
      if (entry && !isModified && !event.target.closest(".scrollable")) location.hash = hrefOfCase(place, entry);
    }
    addEventListener("keydown", go);
    return () => removeEventListener("keydown", go);
  });
  const link = (name, entry) =>
    entry
      ? html`<a key=${name} class="button" href=${hrefOfCase(place, entry)} aria-label="The ${name} case"><${Icon} name=${name} /></a>`
      : html`<span class="button disabled"><${Icon} name=${name} /></span>`;
  return html`
    <nav class="neighbours" aria-label="Neighbouring cases">
      ${link("previous", cases[position - 1])}
      <small>${whole(position + 1)} of ${whole(cases.length)}</small>
      ${link("next", cases[position + 1])}
    </nav>
  `;
}

function CaseList({ cases, position, place }) {
  const start = position - (position % LISTED_CASES);
  return html`
    <nav class="case-list" aria-label="Cases">
      <h2>Cases, losers first</h2>
      ${cases.slice(start, start + LISTED_CASES).map(entry => html`
        <a key=${entry.id} href=${hrefOfCase(place, entry)} class=${entry.isLoser ? "loser" : ""}
          aria-current=${entry === cases[position] ? "page" : undefined}>
          <bdi>${entry.id}</bdi>
          <b class="toned ${toneOf(entry.lift)}">${signed(entry.lift, 0)}</b>
        </a>
      `)}
      ${cases.length > LISTED_CASES && html`<a href=${hrefOf(place)}>All ${whole(cases.length)} cases</a>`}
    </nav>
  `;
}
