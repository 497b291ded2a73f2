// A verdict, and a lift with its interval.
import { interval, points, signed } from "page/format.js";
import { html } from "page/html.js";

const TONES = {
  helps: "helps", sound: "helps", better: "helps",
  harms: "harms", unsound: "harms", worse: "harms", failed: "harms",
  inconclusive: "unsure", undecided: "unsure", capped: "unsure",
};

export const toneOfVerdict = verdict => TONES[verdict] ?? "neutral";

export function Badge({ verdict }) {
  return html`<span class="badge ${toneOfVerdict(verdict)}">${verdict ?? "no verdict yet"}</span>`;
}

// A result's verdict, or else how far it came.
export function verdictOf(row) {
  if (row.phase !== "Complete" && (row.verdict ?? "not-run") === "not-run") return row.phase.toLowerCase();
  return row.verdict;
}

// It is drawn in SVG, which printers keep, on a scale from -100 to +100.
export function IntervalBar({ lift, verdict }) {
  if (lift?.value === undefined) return null;
  const x = share => `${50 + 50 * Math.max(-1, Math.min(share, 1))}%`;
  const label = `${signed(lift.value)}, 95% interval ${interval(lift)}`;
  return html`
    <svg class="interval ${toneOfVerdict(verdict)}" role="img" aria-label=${label}>
      <title>${label}</title>
      <line class="track" x1="0" x2="100%" y1="50%" y2="50%" />
      <line class="zero" x1="50%" x2="50%" y1="0" y2="100%" />
      <line class="range" x1=${x(lift.low ?? lift.value)} x2=${x(lift.high ?? lift.value)} y1="50%" y2="50%" />
      <circle cx=${x(lift.value)} cy="50%" />
    </svg>
  `;
}

export function LiftFigure({ lift, verdict, unit = "points of lift", basis }) {
  if (lift.value === undefined) return html`<p class="soft">No pair has been scored, so there is no lift.</p>`;
  return html`
    <p class="figure ${toneOfVerdict(verdict)}"><strong>${signed(lift.value)}</strong> ${unit}</p>
    <p class="soft">95% interval ${interval(lift)}, from ${basis}</p>
    <${IntervalBar} lift=${lift} verdict=${verdict} />
    <div class="axis" aria-hidden="true"><span>-100</span><span>0</span><span>+100</span></div>
  `;
}

export function ScoreBars({ score, armNames }) {
  return ["without", "with"].filter(arm => score[arm] !== undefined).map(arm => html`
    <div class="score-bar arm-${arm}">
      <span>${armNames[arm]}</span>
      <b>${points(score[arm])}</b>
      <svg aria-hidden="true"><rect class="track" width="100%" /><rect width=${`${100 * score[arm]}%`} /></svg>
    </div>
  `);
}

// Each fact is a name and a value.
export function Facts({ facts, kind = "facts" }) {
  return html`
    <dl class=${kind}>${facts.map(([name, value]) => html`<div><dt>${name}</dt><dd><bdi>${value}</bdi></dd></div>`)}</dl>
  `;
}
