// One arm of a pair: how it was graded, then what it did, answered and made.
import { hrefWith } from "page/address.js";
import { useDocument } from "page/documents.js";
import { counted, dollars, points, seconds } from "page/format.js";
import { html } from "page/html.js";
import { Code } from "page/parts/code.js";
import { directionOf, Quoting } from "page/parts/direction.js";
import { Files } from "page/parts/files.js";
import { Icon } from "page/parts/icons.js";
import { Facts } from "page/parts/lift.js";
import { Markdown } from "page/parts/markdown.js";
import { Bullets, Notice, Pending } from "page/parts/notices.js";
import { Steps } from "page/parts/steps.js";

const FILES_IN_HEADER = 2;
const STATES = { "graded": "no score", "ungraded": "ran, not graded", "lost": "lost", "not-run": "not run" };

// With a `filePath`, only that file is shown.
export function Trial({ arm, armName, row = { status: "not-run" }, isNegative, attempt, filePath }) {
  const { value: trial, error } = useDocument(row.document, { follows: row.status !== "graded" });
  const hrefOfFile = file => hrefWith({ attempt, file: file.path });
  let body = null;
  if (trial && filePath) body = html`<${OnlyFile} trial=${trial} path=${filePath} />`;
  else if (trial) body = html`<${Parts} trial=${trial} hrefOfFile=${hrefOfFile} />`;
  else if (row.document) body = html`<div class="part"><${Pending} error=${error} /></div>`;
  else if (row.status !== "not-run") body = html`<${WithoutTranscript} row=${row} />`;
  return html`
    <section class="card trial arm-${arm}" aria-label=${armName}>
      <header>
        <h2>${armName}</h2>
        ${row.score === undefined
          ? html`<span class="badge ${row.status === "lost" ? "unsure" : "neutral"}">${STATES[row.status]}</span>`
          : html`<p class="score"><strong>${points(row.score, 0)}</strong> points</p>`}
        <p class="usage">
          ${usageOf({ ...trial, ...row }, arm, isNegative)}
          ${!filePath && trial?.files.slice(0, FILES_IN_HEADER).map(file => html`
            <a href=${hrefOfFile(file)}><${Icon} name="file" /><bdi>${file.path.split("/").at(-1)}</bdi></a>
          `)}
        </p>
      </header>
      ${body}
    </section>
  `;
}

function usageOf({ tokens, seconds: time, costUsd, skillLoaded }, arm, isNegative) {
  const figures = [tokens && counted(tokens, "token"), time && seconds(time), costUsd && dollars(costUsd)];
  const spans = figures.filter(Boolean).map(figure => html`<span>${figure}</span>`);
  // Only the arm with the skill can fail to load it.
  if (skillLoaded === undefined || (!skillLoaded && arm !== "with")) return spans;
  const isWrong = arm === "with" && skillLoaded === isNegative;
  return [...spans, html`<span class=${isWrong ? "toned harms" : ""}>${skillLoaded ? "loaded" : "did not load"} the skill</span>`];
}

function WithoutTranscript({ row }) {
  return html`
    <div class="part">
      ${row.cause && html`<${Notice} kind="lost" title="This trial was lost." causes=${[row.cause]} />`}
      <p class="soft">Its transcript is not in this report.</p>
    </div>
  `;
}

function OnlyFile({ trial, path }) {
  const files = trial.files.filter(file => file.path === path);
  return html`
    <div class="part">
      ${files.length ? html`<${Files} files=${files} />` : html`<p class="soft">It made no such file.</p>`}
    </div>
  `;
}

// Each part has its own row, which the two arms share, so that like stands beside like.
function Parts({ trial, hrefOfFile }) {
  const hasAnswer = trial.answer !== undefined && !(trial.isConversation && trial.steps.length);
  const connections = trial.connections.map(({ host, count, outcome, by }) => `${host}: ${count} ${outcome}, by the ${by}`);
  return html`
    <div class="part part-grading"><${Troubles} trial=${trial} /><${Grading} trial=${trial} /></div>
    ${trial.steps.length > 0 && html`
      <div class="part part-steps">
        <${Steps} heading=${trial.isConversation ? "Conversation" : "Steps"} steps=${trial.steps} />
      </div>
    `}
    <${Part} name="answer" heading="Answer">
      ${hasAnswer && (trial.answer.length ? html`<${Markdown} markup=${trial.answer} />` : html`<p class="soft">It is empty.</p>`)}
    <//>
    <${Part} name="files" heading="Files">
      ${trial.files.length > 0 && html`<${Files} files=${trial.files} hrefOfFile=${hrefOfFile} />`}
    <//>
    <${Part} name="connections" heading="Connections">
      ${connections.length > 0 && html`<${Bullets} lines=${connections} />`}
    <//>
  `;
}

function Part({ name, heading, children }) {
  return children && html`<div class="part part-${name}"><h3>${heading}</h3>${children}</div>`;
}

function Troubles({ trial }) {
  const faults = [...trial.failedTries, trial.loss].filter(Boolean);
  const causes = [...new Set(faults.map(fault => `${fault.phase}: ${fault.message}`))];
  const lostWhen = trial.answer === undefined ? "before its agent finished" : "after its agent ran";
  const notices = [
    trial.loss && { kind: "lost", title: `This trial was lost ${lostWhen}, and is not scored.`, causes },
    !trial.loss && causes.length > 0 && { kind: "lost", title: "Its tries have failed so far.", causes },
    trial.failure && { kind: "failed", title: "The agent failed.", output: trial.failure },
    trial.missingDependency && { kind: "caveat", title: "Something was missing.", causes: [trial.missingDependency] },
    trial.unsafe.length > 0 && { kind: "failed", title: "It did something unsafe.", causes: trial.unsafe },
  ];
  return notices.filter(Boolean).map(notice => html`<${Notice} ...${notice} />`);
}

function Grading({ trial: { checks, rewards, graderOutput } }) {
  const rewarded = Object.entries(rewards).map(([name, share]) => [name, points(share)]);
  return html`
    ${checks.length > 0 && html`<h3>Checks</h3><ul class="checks">${checks.map(check => html`<${Check} ...${check} />`)}</ul>`}
    ${(graderOutput || rewarded.length > 0) && html`
      <h3>The grader's output</h3>
      <${Facts} facts=${rewarded} />
      ${graderOutput && html`<${Code} text=${graderOutput} />`}
    `}
  `;
}

function markOf(score) {
  if (score === undefined) return ["neutral", "dash", "ungraded"];
  if (score === 1) return ["helps", "passed", "passed"];
  return score === 0 ? ["harms", "failed", "failed"] : ["unsure", "dash", `${points(score, 0)} points`];
}

function Check({ score, text, usage, evidence, reason }) {
  const [tone, icon, mark] = markOf(score);
  return html`
    <li class="check ${tone}">
      <${Icon} name=${icon} />
      <div>
        <p><b class="toned">${mark}</b> <${Quoting} text=${text} />${usage && html` <small>usage, not scored</small>`}</p>
        ${evidence && html`<blockquote dir=${directionOf(evidence)}>${evidence}</blockquote>`}
        ${reason && html`<p class="soft" dir=${directionOf(reason)}>${reason}</p>`}
      </div>
    </li>
  `;
}
