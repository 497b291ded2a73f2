// Code, a program's output, or a diff. A long one shows its start until the reader asks for the rest.
import { useContext, useState } from "preact/hooks";
import { counted } from "page/format.js";
import { html, IsPrinting } from "page/html.js";
import { DiffLines, isDiff } from "page/parts/diff.js";
import { highlighted } from "page/parts/highlighting.js";

const TERMINAL_ESCAPES = /\x1b\[[\d;?]*[A-Za-z]/g;
const CHARACTERS_PER_LINE = 160;

export function Code({ text, language, maxLines = 14 }) {
  const [isOpen, setOpen] = useState(false);
  const isPrinting = useContext(IsPrinting);
  const whole = text.replace(TERMINAL_ESCAPES, "").replace(/^\n+/, "").trimEnd();
  const lines = whole.split("\n");
  // Hiding a line or two would save no room.
  const isLong = !isPrinting && (lines.length > maxLines + 3 || whole.length > (maxLines + 3) * CHARACTERS_PER_LINE);
  const shown = isLong && !isOpen ? lines.slice(0, maxLines).join("\n").slice(0, maxLines * CHARACTERS_PER_LINE) : whole;
  const extent = lines.length > maxLines ? counted(lines.length, "line") : counted(whole.length, "character");
  return html`
    <div class="code">
      ${language === "diff" || language === "patch" || isDiff(whole)
        ? html`<${DiffLines} text=${shown} />`
        : html`<pre class=${language ? "" : "plain"}>${highlighted(shown, language)}</pre>`}
      ${isLong && html`
        <button class="more" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>
          ${isOpen ? "Show less" : `Show all ${extent}`}
        </button>
      `}
    </div>
  `;
}
