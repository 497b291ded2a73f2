// A unified diff, with its lines' numbers where its hunks give them.
import { html } from "page/html.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)/;
const LOOKS = { "+": ["ins", "helps"], "-": ["del", "harms"], " ": ["div", "neutral"] }; // Each is a tag and a tone.

export function isDiff(text) {
  return /^(diff --git |--- .*\n\+\+\+ .*\n@@ |@@ -\d|\*\*\* Begin Patch)/.test(text);
}

export function DiffLines({ text }) {
  const lines = parsed(text);
  pairReplacedLines(lines);
  return html`<div class="diff">${lines.map(drawn)}</div>`;
}

// A header has no sign.
function parsed(text) {
  let numbers; // These are of the next line, in the old file and in the new.
  return text.split("\n").map(line => {
    const hunk = line.match(HUNK);
    if (hunk) numbers = { old: Number(hunk[1]), new: Number(hunk[2]) };
    else if (line.startsWith("diff ")) numbers = undefined;
    const sign = line[0] ?? " ";
    if (!(sign in LOOKS) || (!numbers && /^(---|\+\+\+) /.test(line))) return { content: line };
    const number = numbers && (sign === "-" ? numbers.old : numbers.new);
    if (numbers && sign !== "+") numbers.old += 1;
    if (numbers && sign !== "-") numbers.new += 1;
    return { sign, number, content: line.slice(1) };
  });
}

// Where added lines follow removed ones, the first of each are each other's `counterpart`, and so on.
function pairReplacedLines(lines) {
  let removed = [];
  for (const line of lines) {
    if (line.sign === "-") removed.push(line);
    else if (line.sign !== "+") removed = [];
    else if (removed.length) {
      const old = removed.shift();
      [old.counterpart, line.counterpart] = [line.content, old.content];
    }
  }
}

function drawn({ sign, number, content, counterpart }) {
  if (!sign) return html`<div class="hunk">${content}</div>`;
  const [tag, tone] = LOOKS[sign];
  return html`
    <${tag} class="line ${tone}">
      ${number !== undefined && html`<span class="line-number" aria-hidden="true">${number}</span>`}
      <span class="sign">${sign}</span>
      <span>${counterpart ? withChangeMarked(content, counterpart) : content}</span>
    <//>
  `;
}

// A paragraph of a skill is often one line, in which an edit changes a few words.
function withChangeMarked(content, counterpart) {
  const [start, middle, , end] = splitAtDifference(content.split(/(\s+)/), counterpart.split(/(\s+)/));
  if (!middle.length || !(start.length || end.length)) return content;
  return html`${start.join("")}<mark>${middle.join("")}</mark>${end.join("")}`;
}

// Gives what both lists begin with, the middle of the first, the middle of the second, and what both end with.
function splitAtDifference(first, second) {
  const shorter = Math.min(first.length, second.length);
  let [start, end] = [0, 0];
  while (start < shorter && first[start] === second[start]) start += 1;
  while (start + end < shorter && first.at(-1 - end) === second.at(-1 - end)) end += 1;
  const middle = list => list.slice(start, list.length - end);
  return [first.slice(0, start), middle(first), middle(second), first.slice(first.length - end)];
}

// The diff of an edit that replaces one passage with another.
export function diffOfEdit(oldText, newText) {
  const parts = splitAtDifference(...[oldText, newText].map(text => (text ? text.split("\n") : [])));
  return [" ", "-", "+", " "].flatMap((sign, index) => parts[index].map(line => sign + line)).join("\n");
}
