// A unified diff, with its lines' numbers where its hunks give them.
import { html } from "page/html.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const TAGS = { "+": "ins", "-": "del" };

export function isDiff(text) {
  return /^(diff --git |--- .*\n\+\+\+ .*\n@@ |@@ -\d|\*\*\* Begin Patch)/.test(text);
}

export function DiffLines({ text }) {
  let numbers; // These are of the next line, in the old file and in the new.
  const lines = text.split("\n").map(line => {
    const hunk = line.match(HUNK);
    if (hunk) numbers = { old: Number(hunk[1]), new: Number(hunk[2]) };
    else if (line.startsWith("diff ")) numbers = undefined;
    const isHeader = hunk || !/^[-+ ]|^$/.test(line) || (!numbers && /^(---|\+\+\+) /.test(line));
    if (isHeader) return html`<div class="hunk">${line}</div>`;
    const [sign, content] = [line[0], line.slice(1)];
    const number = numbers && (sign === "-" ? numbers.old : numbers.new);
    if (numbers && sign !== "+") numbers.old += 1;
    if (numbers && sign !== "-") numbers.new += 1;
    return html`
      <${TAGS[sign] ?? "div"} class="line">
        ${numbers && html`<span class="line-number" aria-hidden="true">${number}</span>`}
        <span class="sign">${sign}</span>
        <span>${content}</span>
      <//>
    `;
  });
  return html`<div class="diff">${lines}</div>`;
}

// The diff of an edit that replaces one passage with another. Lines that both begin or end with are its context.
export function diffOfEdit(oldText, newText) {
  const [removed, added] = [oldText, newText].map(text => (text ? text.split("\n") : []));
  const [before, after] = [[], []];
  while (removed.length && removed[0] === added[0]) {
    before.push(removed.shift());
    added.shift();
  }
  while (removed.length && removed.at(-1) === added.at(-1)) {
    after.unshift(removed.pop());
    added.pop();
  }
  const marked = (sign, lines) => lines.map(line => sign + line);
  return [marked(" ", before), marked("-", removed), marked("+", added), marked(" ", after)].flat().join("\n");
}
