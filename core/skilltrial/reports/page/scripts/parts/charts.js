// Charts place their marks by percentages, so they fit any width while their text keeps its size.
import { interval, percent, signed } from "page/format.js";
import { html } from "page/html.js";
import { toneOfVerdict } from "page/parts/lift.js";

const MAX_LABELS = 12;
const [LETTER_WIDTH, LABEL_HEIGHT] = [0.0135, 0.065]; // These are shares of the narrowest chart that has labels.
const at = share => `${100 * share}%`;

// An axis has `ticks`, each a value and its label, and `place(value)`, which gives a share from 0 to 1.
function axis(low, high, step, label) {
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const values = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  return { ticks: values.map(value => [value, label(value)]), place: value => (value / step - first) / (last - first) };
}

export function liftAxis(lifts) {
  const [low, high] = [Math.min(0, ...lifts), Math.max(0.25, ...lifts)];
  return axis(low, high, high - low > 1 ? 0.5 : 0.25, lift => signed(lift, 0));
}

export function amountAxis(amounts, label) {
  const high = Math.max(...amounts) || 1;
  const unit = 10 ** Math.floor(Math.log10(high / 4));
  return axis(0, high, [1, 2, 5, 10].map(factor => factor * unit).find(step => high / step <= 4), label);
}

// The table beside a chart has all its figures and links, so the keyboard and screen readers pass its marks by.
function Chart({ label, x, y, children }) {
  const down = value => at(1 - y.place(value));
  return html`
    <div class="chart" role="img" aria-label=${label}>
      <svg aria-hidden="true">
        ${y.ticks.map(([value, text]) => html`
          <line class=${value ? "grid" : "zero"} x1="0" x2="100%" y1=${down(value)} y2=${down(value)} />
          <text x="-10" y=${down(value)} dy="4" text-anchor="end">${text}</text>
        `)}
        ${x.ticks.map(([value, text]) => html`
          <text x=${at(x.place(value))} y="100%" dy="20" text-anchor="middle">${text}</text>
        `)}
        ${children}
      </svg>
    </div>
  `;
}

// The cost is the factor by which a skill multiplies the agent's, on a logarithmic axis.
export function LiftAgainstCost({ rows, hrefOfRow }) {
  const doublings = row => Math.log2(Math.max(1 + row.costIncrease.value, 1 / 16));
  const [least, most] = [Math.min(0, ...rows.map(doublings)), Math.max(0.5, ...rows.map(doublings))];
  const stepOf = range => [0.5, 1, 2].find(step => range / step <= 5) ?? 4;
  const x = axis(least, most, stepOf(most - least), power => `${Number((2 ** power).toPrecision(2))}×`);
  const y = liftAxis(rows.map(row => row.lift.value));
  const dots = rows.map(row => ({ row, left: x.place(doublings(row)), top: 1 - y.place(row.lift.value) }));
  const sides = sidesOfLabels(dots);
  return html`
    <${Chart} label="Lift against cost" x=${x} y=${y}>
      ${dots.map(({ row, left, top }) => html`
        <a key=${row.id} href=${hrefOfRow(row)} tabindex="-1" class=${toneOfVerdict(row.verdict)}>
          <title>${row.skill}: ${signed(row.lift.value)} points, ${percent(row.costIncrease.value)} cost</title>
          <circle cx=${at(left)} cy=${at(top)} r="5.5" />
          ${sides.has(row) && html`
            <text class="label" x=${at(left)} y=${at(top)} dx=${10 * sides.get(row)} dy="4"
              text-anchor=${sides.get(row) > 0 ? "start" : "end"}>${row.skill}</text>
          `}
        </a>
      `)}
    <//>
  `;
}

// Gives 1 for a label on the right of its dot, and -1 on the left. One that would cover a dot or a label is left out.
function sidesOfLabels(dots) {
  const sides = new Map();
  const span = ({ row, left }, side = 0) => [left, left + side * (row.skill.length + 2) * LETTER_WIDTH].sort((a, b) => a - b);
  for (const dot of dots) {
    const near = dots.filter(other => other !== dot && Math.abs(other.top - dot.top) < LABEL_HEIGHT);
    const taken = near.map(other => span(other, sides.get(other.row)));
    const isFree = ([from, to]) => from >= 0 && to <= 1 && taken.every(([start, end]) => end < from || to < start);
    const side = [1, -1].find(each => isFree(span(dot, each)));
    if (side) sides.set(dot.row, side);
    if (sides.size === MAX_LABELS) break;
  }
  return sides;
}

// Each series is a list of points, which have the index of their `revision`, an `href`, and an `estimate`: a value,
// and perhaps an interval.
export function OverRevisions({ label, revisions, series, y, format }) {
  const every = Math.ceil(revisions.length / 5);
  const ticks = revisions.map((name, index) => [index, name]).filter(([index]) => (revisions.length - 1 - index) % every === 0);
  const x = { ticks, place: index => (index + 0.5) / revisions.length };
  const down = value => at(1 - y.place(value));
  const lines = series.map((points, number) => {
    const nudge = (number - (series.length - 1) / 2) * 0.08; // It keeps the intervals of one revision apart.
    const across = point => at(x.place(point.revision + nudge));
    const marks = points.map((point, index) => {
      const [{ value, low, high }, previous] = [point.estimate, points[index - 1]];
      return html`
        ${previous && html`
          <line x1=${across(previous)} y1=${down(previous.estimate.value)} x2=${across(point)} y2=${down(value)} />
        `}
        ${low !== undefined && html`
          <line class="range" x1=${across(point)} x2=${across(point)} y1=${down(low)} y2=${down(high)} />
        `}
        <a href=${point.href} tabindex="-1">
          <title>${format(value)}${low !== undefined && `, 95% interval ${interval(point.estimate)}`}</title>
          <circle cx=${across(point)} cy=${down(value)} r="5" />
        </a>
      `;
    });
    return html`<g class="series ${seriesClass(number)}">${marks}</g>`;
  });
  return html`<${Chart} label=${label} x=${x} y=${y}>${lines}<//>`;
}

export const seriesClass = number => `series-${number % 5}`;
