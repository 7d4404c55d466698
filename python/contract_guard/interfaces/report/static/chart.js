// Decisions over time, as bars stacked by outcome.

const DAY = 86400;
const STEPS = [
  [1, "second"], [5, "5 seconds"], [15, "15 seconds"], [60, "minute"], [300, "5 minutes"],
  [900, "15 minutes"], [3600, "hour"], [6 * 3600, "6 hours"], [DAY, "day"], [7 * DAY, "7 days"],
  [30 * DAY, "30 days"], [365 * DAY, "365 days"], [36500 * DAY, "century"],
];
const MOST_BARS = 100;

function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return [2, 4, 6, 8, 10].map((n) => n * unit).find((top) => top >= amount);
}

// `shown` has the newest first. `pickDays` gets the first and last date of a clicked bar.
function chart(shown, width, pickDays) {
  const [oldest, newest] = [shown.at(-1).time / 1000, shown[0].time / 1000];
  const [step, stepName] = STEPS.find(([size]) => (newest - oldest) / size < MOST_BARS) ?? STEPS.at(-1);
  const first = Math.floor(oldest / step);
  const bars = grouped(shown, (decision) => Math.floor(decision.time / 1000 / step) - first);
  const count = Math.floor(newest / step) - first + 1;
  const top = roundedUp(Math.max(...[...bars.values()].map((bar) => bar.length)));
  const [left, floor, tallest] = [48, 140, 130];
  const slot = (width - left) / count;
  const thickness = Math.min(slot * 0.76, 40);
  const iso = (seconds) => new Date(seconds * 1000).toISOString().replace("T", " ");
  const label = (n) => iso((first + n) * step).slice(0, step >= DAY ? 10 : step >= 60 ? 16 : 19);

  const grid = [0, 0.5, 1].map((share) => {
    const y = floor - share * tallest;
    return [
      svg("line", { x1: left, x2: width, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, number(top * share)),
    ];
  });
  const columns = [...bars].map(([n, own]) => {
    const parts = grouped(own, (decision) => decision.outcome);
    const outcomes = OUTCOMES.filter((outcome) => parts.has(outcome));
    let y = floor;
    // Refusals stand on the axis, and one among thousands still shows.
    const stack = outcomes.toReversed().map((outcome) => {
      const height = Math.max(2, (parts.get(outcome).length / top) * tallest);
      y -= height;
      const x = left + (n + 0.5) * slot - thickness / 2;
      return svg("rect", { class: tone(outcome), x, y, width: thickness, height });
    });
    const start = (first + n) * step;
    const click = () => pickDays(iso(start).slice(0, 10), iso(start + step - 1).slice(0, 10));
    const amounts = outcomes.map((outcome) => `${number(parts.get(outcome).length)} ${outcome}`);
    return svg("g", step >= DAY ? { class: "bar days", click } : { class: "bar" },
      svg("title", {}, `${label(n)}: ${amounts.join(", ")}`), stack);
  });
  const every = Math.ceil(170 / slot);
  const ticks = Array.from({ length: count }, (_, n) => [n, left + (n + 0.5) * slot])
    .filter(([n, x]) => n % every === 0 && x < width - 56)
    .map(([n, x]) => svg("text", { x: Math.max(x, 64), y: floor + 18, "text-anchor": "middle" }, label(n)));
  const title = `Decisions per ${stepName}, UTC`;
  return card("chart", title,
    svg("svg", { viewBox: `0 0 ${width} 164`, role: "img", "aria-label": title }, grid, columns, ticks));
}
