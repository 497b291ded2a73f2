// What a reader must know before any figure: what happened, why, and what to do.
import { useState } from "preact/hooks";
import { html } from "page/html.js";
import { Code } from "page/parts/code.js";
import { Quoting } from "page/parts/direction.js";
import { Icon } from "page/parts/icons.js";

export const TROUBLES = ["failed", "capped", "lost"];
// Each kind has a tone and an icon.
const LOOKS = {
  "failed": ["harms", "warning"],
  "gate-failed": ["harms", "failed"],
  "gate-passed": ["helps", "passed"],
  "capped": ["unsure", "warning"],
  "lost": ["unsure", "warning"],
  "caveat": ["unsure", "warning"],
};
const SHARED = {
  kind: "note",
  title: "This is a shared report. It has no prompts, transcripts, files, commands or paths.",
};

export function Notice({ kind, title, causes = [], output, remedy, command, children }) {
  const [tone, icon] = LOOKS[kind] ?? ["neutral", "info"];
  return html`
    <div class="notice ${tone}" role="note">
      <${Icon} name=${icon} />
      <div>
        <p class="title">${title}</p>
        ${causes.length > 0 && html`<${Bullets} lines=${causes} />`}
        ${output && html`<${Code} text=${output} />`}
        ${children}
        ${remedy && html`<p>${remedy}</p>`}
        ${command && html`<${Command} text=${command} />`}
      </div>
    </div>
  `;
}

export function Notices({ notices, catalog }) {
  const all = catalog.isShared ? [SHARED, ...notices] : notices;
  const distinct = [...new Map(all.map(notice => [notice.title, notice])).values()];
  return distinct.map(notice => html`<${Notice} key=${notice.title} ...${notice} />`);
}

function Command({ text }) {
  const [copied, setCopied] = useState();
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return html`
    <p class="command">
      <code>${text}</code>
      ${navigator.clipboard && html`<button class="button" onClick=${copy}>${copied === text ? "Copied" : "Copy"}</button>`}
    </p>
  `;
}

export function Bullets({ lines }) {
  return html`<ul class="bullets">${lines.map(line => html`<li><${Quoting} text=${line} /></li>`)}</ul>`;
}

// It stands in for a document that has not come.
export function Pending({ error }) {
  if (error) return html`<${Notice} kind="failed" title="This could not be read." causes=${[error]} />`;
  return html`<p class="pending" role="status">Loading…</p>`;
}
