// The files that a trial produced, with their previews and downloads.
import { useState } from "preact/hooks";
import { useDocument } from "page/documents.js";
import { fileSize } from "page/format.js";
import { html } from "page/html.js";
import { Icon } from "page/parts/icons.js";
import { Pending } from "page/parts/notices.js";
import { Preview } from "page/parts/previews.js";
import { source } from "page/sources.js";

const OPEN_AT_FIRST = 3;

// `hrefOfFile` gives the address of a file's own view, and is absent in that view.
export function Files({ files, hrefOfFile }) {
  return files.map((file, index) => html`
    <${File} key=${file.path} file=${file} startsOpen=${index < OPEN_AT_FIRST} href=${hrefOfFile?.(file)} />
  `);
}

function File({ file, startsOpen, href }) {
  const [isOpen, setOpen] = useState(startsOpen);
  const name = html`<${Icon} name="file" /><bdi>${file.path}</bdi>`;
  const download = () => source.download(file.download, file.path.split("/").at(-1));
  return html`
    <div class="file">
      <div class="file-head">
        ${file.preview
          ? html`<button class="file-name" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>${name}</button>`
          : html`<span class="file-name">${name}</span>`}
        <small>${fileSize(file.size)}</small>
        ${file.preview && href && html`
          <a class="button" href=${href} aria-label="Enlarge ${file.path}"><${Icon} name="enlarge" /></a>
        `}
        ${file.download && html`
          <button class="button" aria-label="Download ${file.path}" onClick=${download}>
            <${Icon} name="download" />Download
          </button>
        `}
      </div>
      ${isOpen && file.preview && html`<${FilePreview} name=${file.preview} />`}
      ${!file.download && html`<p class="remark">${whyMissing(file)}</p>`}
    </div>
  `;
}

function whyMissing(file) {
  if (!file.isKept) return "It passed the limits on size, so its content was not stored.";
  return "This report leaves it out, for lack of room or because it may hold a secret. `skilltrial view` has it.";
}

function FilePreview({ name }) {
  const { value, error } = useDocument(name, { follows: false });
  return value ? html`<${Preview} preview=${value} />` : html`<${Pending} error=${error} />`;
}
