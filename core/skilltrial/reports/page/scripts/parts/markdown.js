// Draws the tree that markup.py makes of Markdown. Links and pictures are named, and lead nowhere.
import { html } from "page/html.js";
import { Code } from "page/parts/code.js";
import { directionOf } from "page/parts/direction.js";

const INLINE_TAGS = { Emphasis: "em", Strong: "strong", Strikethrough: "s", Item: "li", HardBreak: "br", Rule: "hr" };
// Each of these takes its direction from its own text.
const BLOCK_TAGS = { Paragraph: "p", HtmlBlock: "pre", BlockQuote: "blockquote", Code: "code" };

export function plainText(markup) {
  return markup.map(node => (typeof node === "string" ? node : `${plainText(node.slice(2))} `)).join("");
}

export function Markdown({ markup }) {
  return html`<div class="prose">${markup.map(drawn)}</div>`;
}

// The page's own headings come first, so those of a text start at the fourth level.
export function TextHeading({ level, dir, children }) {
  return html`<${`h${Math.min(level + 3, 6)}`} dir=${dir}>${children}<//>`;
}

export function Scrollable({ label, children }) {
  return html`<div class="scrollable" role="group" aria-label=${label} tabindex="0">${children}</div>`;
}

function drawn(node) {
  if (typeof node === "string") return node;
  const [kind, detail, ...nodes] = node;
  if (kind === "CodeBlock") return html`<${Code} text=${nodes.join("")} language=${detail} maxLines=${60} />`;
  if (kind === "Table") return html`<${Table} alignments=${detail} rows=${nodes} />`;
  const children = nodes.map(drawn);
  const dir = () => directionOf(plainText(nodes));
  switch (kind) {
    case "Heading":
      return html`<${TextHeading} level=${detail} dir=${dir()}>${children}<//>`;
    case "List":
      return html`<${detail === null ? "ul" : "ol"} dir=${dir()} start=${detail}>${children}<//>`;
    case "Link":
      return html`<u>${children}</u>${nodes[0] !== detail && html`<${Target} url=${detail} />`}`;
    case "Image":
      return html`[Picture: ${children}]<${Target} url=${detail} />`;
  }
  if (kind in BLOCK_TAGS) return html`<${BLOCK_TAGS[kind]} dir=${dir()}>${children}<//>`;
  return html`<${INLINE_TAGS[kind] ?? "span"}>${children}<//>`;
}

function Target({ url }) {
  return html` <bdi class="soft">(${url.startsWith("data:") ? "embedded data" : url})</bdi>`;
}

function Table({ alignments, rows }) {
  const cells = ([kind, , ...own]) =>
    own.map((cell, column) => html`
      <${kind === "TableHead" ? "th" : "td"} dir="auto" class=${alignments[column] === "Right" ? "number" : ""}>
        ${Array.isArray(cell) ? cell.slice(2).map(drawn) : cell}
      <//>
    `);
  const body = rows.map(row => html`<tr>${Array.isArray(row) ? cells(row) : row}</tr>`);
  return html`<${Scrollable} label="Table"><table><tbody>${body}</tbody></table><//>`;
}
