// What a produced file holds.
import { useMemo, useState } from "preact/hooks";
import { html } from "page/html.js";
import { Code } from "page/parts/code.js";
import { directionOf } from "page/parts/direction.js";
import { languageOf } from "page/parts/highlighting.js";
import { inertHtml } from "page/parts/inert.js";
import { Markdown, Scrollable, TextHeading } from "page/parts/markdown.js";

const NUMBER = /^[-+$€£(]?[\d.,]+[%)]?$/;

export function Preview({ preview }) {
  const { kind, text, blocks, note, path } = preview;
  return html`
    <div class="preview">
      ${kind === "text" && html`<${Code} text=${text} language=${languageOf(path)} maxLines=${30} />`}
      ${kind === "markdown" && html`<div class="document"><${Markdown} markup=${text} /></div>`}
      ${(kind === "html" || kind === "svg") && html`<${Drawn} preview=${preview} />`}
      ${kind === "blocks" && html`
        <div class="document prose">${blocks.map(block => html`<${Block} path=${path} ...${block} />`)}</div>
      `}
      ${note && html`<p class="remark">${note}</p>`}
    </div>
  `;
}

// An SVG in an img, and a page in a frame whose sandbox allows nothing, can run no script.
function Drawn({ preview: { kind, text, path } }) {
  const [showsSource, setShowsSource] = useState(false);
  const page = useMemo(() => (kind === "html" ? inertHtml(text) : undefined), [text]);
  let body;
  if (showsSource || page === null) body = html`<${Code} text=${text} language=${kind} maxLines=${30} />`;
  else if (page) body = html`<iframe sandbox="" srcdoc=${page} title=${path} />`;
  else body = html`<img alt=${path} src=${`data:image/svg+xml,${encodeURIComponent(text)}`} onError=${() => setShowsSource(true)} />`;
  return html`
    ${body}
    <p class="remark">
      Scripts, links and whatever it would load are off.${" "}
      <button class="link" onClick=${() => setShowsSource(!showsSource)}>Show the ${showsSource ? "preview" : "source"}</button>
    </p>
  `;
}

function Block({ kind, text, level = 1, rows, isGrid, source, path }) {
  const dir = directionOf(text);
  switch (kind) {
    case "section":
      return html`<p class="section" dir=${dir}>${text}</p>`;
    case "heading":
      return html`<${TextHeading} level=${level} dir=${dir}>${text}<//>`;
    case "item":
      return html`<p class="item" dir=${dir} style=${{ "--level": level }}>${text}</p>`;
    case "table":
      return html`<${Cells} rows=${rows} isGrid=${isGrid} />`;
    case "picture":
      return html`<img alt=${text || path} src=${source} />`;
    default:
      return html`<p dir=${dir}>${text}</p>`;
  }
}

function Cells({ rows, isGrid }) {
  const columns = Array.from({ length: rows.reduce((most, row) => Math.max(most, row.length), 0) }, (_, index) => index);
  const cell = (text = "") => html`<td dir=${directionOf(text)} class=${NUMBER.test(text) ? "number" : ""}>${text}</td>`;
  return html`
    <${Scrollable} label=${isGrid ? "Sheet" : "Table"}>
      <table class=${isGrid ? "grid" : ""}>
        ${isGrid && html`<thead><tr><td />${columns.map(index => html`<th scope="col">${columnName(index)}</th>`)}</tr></thead>`}
        <tbody>
          ${rows.map((row, number) => html`
            <tr>${isGrid && html`<th scope="row">${number + 1}</th>`}${columns.map(index => cell(row[index]))}</tr>
          `)}
        </tbody>
      </table>
    <//>
  `;
}

function columnName(index) {
  const letter = String.fromCharCode(65 + (index % 26));
  return index < 26 ? letter : columnName(Math.floor(index / 26) - 1) + letter;
}
