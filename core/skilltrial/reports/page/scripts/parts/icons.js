// Icons only ever repeat what a text beside them says.
import { html } from "page/html.js";

const PATHS = {
  logo: "M8.5 17v-4M15.5 17V7",
  passed: "M5 12.5l4.5 4.5L19 7.5",
  failed: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  dash: "M7 12h10",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
  info: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 11v5M12 8v.1",
  previous: "M14.5 6l-6 6 6 6",
  next: "M9.5 6l6 6-6 6",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  enlarge: "M14 5h5v5M19 5l-6 6M10 19H5v-5M5 19l6-6",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  tool: "M5 7l5 5-5 5M13 17h6",
  message: "M4 5h16v11H10l-4 4v-4H4z",
  user: "M12 4a4 4 0 100 8 4 4 0 000-8zM5 20a7 5 0 0114 0",
};

export function Icon({ name }) {
  return html`<svg class="icon icon-${name}" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
}
