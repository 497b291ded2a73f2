// Draws the page, and draws it again when its address or its medium changes.
import { render } from "preact";
import { currentAddress, onAddressChange } from "page/address.js";
import { App } from "page/app.js";
import { html, IsPrinting } from "page/html.js";
import { keepScrollPositions } from "page/scrolling.js";

const paper = matchMedia("print");

function draw(isPrinting = paper.matches) {
  const app = html`<${IsPrinting.Provider} value=${isPrinting}><${App} address=${currentAddress()} /><//>`;
  render(app, document.getElementById("page"));
}

document.getElementById("without-scripts").remove();
keepScrollPositions();
onAddressChange(() => draw());
paper.addEventListener("change", () => draw());
addEventListener("beforeprint", () => draw(true));
addEventListener("afterprint", () => draw(false));
draw();
