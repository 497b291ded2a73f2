// What an agent said and did, in order.
import { useContext, useState } from "preact/hooks";
import { html, IsPrinting } from "page/html.js";
import { Code } from "page/parts/code.js";
import { diffOfEdit } from "page/parts/diff.js";
import { languageOf } from "page/parts/highlighting.js";
import { Icon } from "page/parts/icons.js";
import { Facts } from "page/parts/lift.js";
import { Markdown } from "page/parts/markdown.js";

const SPEAKERS = { user: "User", reply: "Agent", message: "Says" };
const MAX_OPEN_CALLS = 5;
const MAX_SUBJECT_CHARACTERS = 200;

// Agents name the same arguments differently.
const ARGUMENT_NAMES = {
  subject: ["path", "file_path", "filePath", "name", "skill", "pattern", "url", "description"],
  command: ["command", "cmd"],
  content: ["content", "file_text"],
  oldText: ["old_string", "oldString", "old_str"],
  newText: ["new_string", "newString", "new_str"],
};

// A long transcript starts as an outline, with one line for each call that did not fail.
export function Steps({ heading, steps }) {
  const calls = steps.filter(step => step.kind === "tool").length;
  const [areOpen, setOpen] = useState(calls <= MAX_OPEN_CALLS);
  const isPrinting = useContext(IsPrinting);
  return html`
    <div class="steps-head">
      <h3>${heading}</h3>
      ${calls > 1 && html`
        <button class="link" onClick=${() => setOpen(!areOpen)}>${areOpen ? "Close" : "Open"} the ${calls} calls</button>
      `}
    </div>
    <ol class="steps">
      ${steps.map(step => html`<${step.kind === "tool" ? ToolCall : Message} step=${step} isOpen=${areOpen || isPrinting} />`)}
    </ol>
  `;
}

function Message({ step: { kind, text } }) {
  return html`
    <li class="step step-${kind}">
      <${Icon} name=${kind === "user" ? "user" : "message"} />
      <p class="speaker">${SPEAKERS[kind]}</p>
      <${Markdown} markup=${text} />
    </li>
  `;
}

function ToolCall({ step, isOpen }) {
  const { subject, command, content, oldText, newText, others } = byRole(step.arguments ?? {});
  const isEdit = oldText !== undefined || newText !== undefined;
  return html`
    <li class="step step-tool ${step.failed ? "harms" : ""}">
      <${Icon} name=${step.failed ? "failed" : "tool"} />
      <details key=${isOpen} open=${isOpen || step.failed}>
        <summary class="speaker">
          <bdi>${step.tool}</bdi>
          ${step.failed && html` <span class="badge">failed</span>`}
          ${subject && html` <bdi class="subject">${subject}</bdi>`}
          ${!subject && command && html` <bdi class="subject while-closed">${command.slice(0, MAX_SUBJECT_CHARACTERS)}</bdi>`}
        </summary>
        <div class="call">
          ${command && html`<${Code} text=${command} language="sh" />`}
          ${content && html`<${Code} text=${content} language=${languageOf(subject)} />`}
          ${isEdit && html`<${Code} text=${diffOfEdit(oldText, newText)} language="diff" maxLines=${30} />`}
          ${others.length > 0 && html`<${Facts} kind="arguments" facts=${others.map(([name, value]) => [name, argument(value)])} />`}
          ${step.text.trim() && html`<div class="output"><${Code} text=${step.text} maxLines=${6} /></div>`}
        </div>
      </details>
    </li>
  `;
}

// Every argument is shown: in its role if it has one, and otherwise among the `others`.
function byRole(given) {
  const others = new Map(Object.entries(given));
  const roles = {};
  for (const [role, names] of Object.entries(ARGUMENT_NAMES)) {
    const fits = value => typeof value === "string" && (role !== "subject" || value.length <= MAX_SUBJECT_CHARACTERS);
    const name = names.find(each => fits(others.get(each)));
    roles[role] = others.get(name);
    others.delete(name);
  }
  return { ...roles, others: [...others] };
}

function argument(value) {
  if (typeof value === "object") return html`<${Code} text=${JSON.stringify(value, null, 2)} language="json" />`;
  return html`<${Code} text=${String(value)} maxLines=${8} />`;
}
