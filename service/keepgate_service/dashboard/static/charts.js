// Draws each figure's data (curves.py) with uPlot: a line for the mean, a band for the seeds, and the marks.
"use strict";

const FONT = "11px Inter, system-ui, sans-serif";
// The distances between ticks on an axis of steps or counts.
const WHOLE = Array.from({ length: 32 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();
const plots = new Map();
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const full = new Intl.NumberFormat("en", { maximumFractionDigits: 1, maximumSignificantDigits: 5, roundingPriority: "morePrecision" });

function tick(value) {
  const size = Math.abs(value);
  if (size && (size < 3e-4 || size > 3e14)) return value.toExponential(1);
  return (size < 1e5 && size % 100 ? full : brief).format(value);
}

// A canvas cannot read the stylesheet's variables, and they hold both themes until an element uses them.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const found = getComputedStyle(probe).color;
  probe.remove();
  return found;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Whether a curve runs through a label's box, looked for at a few places along it.
function isCrossed(plot, lines, left, width, base) {
  const xs = [0, 0.25, 0.5, 0.75, 1].map((part) => plot.posToVal(left + part * width, "x", true));
  return lines.some(({ rows }) => {
    const ys = xs.map((x) => {
      const next = rows.findIndex((row) => row[0] >= x);
      if (next < 1) return NaN;
      const [[x0, y0], [x1, y1]] = rows.slice(next - 1);
      return plot.valToPos(y0 + ((y1 - y0) * (x - x0)) / (x1 - x0), "y", true);
    }).filter(Number.isFinite);
    return Math.min(...ys) < base && Math.max(...ys) > base - 14 * devicePixelRatio;
  });
}

function drawMarks(plot, { marks, lines }, colours) {
  const { ctx, bbox } = plot;
  const ratio = devicePixelRatio;
  const taken = [];
  ctx.save();
  ctx.font = `500 ${FONT.replace("11", 11 * ratio)}`;
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  for (const mark of marks) {
    const y = Math.round(plot.valToPos(mark.value, "y", true));
    ctx.strokeStyle = ctx.fillStyle = mark.is_bar ? colours.ink : colours.muted;
    ctx.lineWidth = ratio;
    ctx.setLineDash((mark.is_bar ? [6, 4] : [1, 3]).map((length) => length * ratio));
    ctx.stroke(new Path2D(`M${bbox.left} ${y + 0.5}h${bbox.width}`));

    // A label goes on a side of its line that no other line is close to. The tooltip has any that fit nowhere.
    const text = `${mark.label} ${full.format(mark.value)}`;
    const width = Math.min(ctx.measureText(text).width, bbox.width);
    const near = marks.map((other) => Math.round(plot.valToPos(other.value, "y", true)) - y).filter((gap) => Math.abs(gap) < 15 * ratio);
    const sides = [...(near.some((gap) => gap < 0) ? [] : [-2]), ...(near.some((gap) => gap > 0) ? [] : [15])];
    const spots = [bbox.left + 4 * ratio, bbox.left + bbox.width - width].flatMap((x) => sides.map((side) => [x, y + side * ratio]));
    const free = spots.filter(([x, base]) =>
      base < bbox.top + bbox.height && taken.every(([left, right, other]) => Math.abs(other - base) > 12 * ratio || x > right || x + width < left),
    );
    const spot = free.find(([x, base]) => !isCrossed(plot, lines, x, width, base)) ?? free[0];
    if (!spot) continue;
    taken.push([spot[0], spot[0] + width, spot[1]]);
    ctx.setLineDash([]);
    Object.assign(ctx, { strokeStyle: colours.surface, lineWidth: 3 * ratio, lineJoin: "round" });
    ctx.strokeText(text, ...spot, width);
    ctx.fillText(text, ...spot, width);
  }
  ctx.restore();
}

function showValues(plot, chart, tip) {
  const { idx, left } = plot.cursor;
  tip.hidden = idx == null;
  if (tip.hidden) return;
  const x = plot.data[0][idx];
  const rows = chart.lines.flatMap((line, place) => {
    const [mean, low, high] = plot.data.slice(3 * place + 1, 3 * place + 4).map((values) => values[idx]);
    if (mean === undefined) return [];
    const range = low === high ? "" : `${full.format(low)} to ${full.format(high)}`;
    const name = element("span", "", element("i", `swatch line-${place}`), line.label);
    return [name, element("b", "", mean === null ? "not finite" : full.format(mean)), element("small", "", range)];
  });
  const marks = chart.marks.flatMap((mark) => [element("span", "muted", mark.label), element("b", "muted", full.format(mark.value)), element("small", "")]);
  tip.replaceChildren(element("p", "", chart.scaled ? `${x.toFixed(0)}% of the run` : `step ${full.format(x)}`), ...rows, ...marks);
  tip.classList.toggle("left", left > plot.over.clientWidth / 2);
}

function draw(holder, colours) {
  const chart = JSON.parse(holder.nextElementSibling.textContent);
  const levels = chart.marks.map((mark) => mark.value);
  const isCount = chart.lines.every(({ rows }) => rows.every(([, , low, high]) => !(low % 1 || high % 1)));
  const axis = { font: FONT, stroke: colours.muted, ticks: { show: false }, grid: { stroke: colours.grid, width: 1 } };
  const edge = { width: 0, stroke: "transparent", points: { show: false } };
  // Bands that lie on one another would hide the lines.
  const opacity = Math.min(0.16, 0.4 / chart.lines.length);
  const tip = Object.assign(element("div", "tip"), { hidden: true });
  const options = {
    width: holder.clientWidth,
    height: holder.clientHeight,
    padding: [10, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: { time: false, range: [0, chart.end || 1] },
      y: {
        range(_, low, high) {
          const all = [low, high, ...levels].filter((value) => value != null);
          return all.length ? uPlot.rangeNum(Math.min(...all), Math.max(...all), 0.12, true) : [0, 1];
        },
      },
    },
    axes: [
      { ...axis, size: 26, gap: 6, space: 56, incrs: WHOLE, grid: { show: false }, values: (_, ticks) => ticks.map((x) => (chart.scaled ? `${x}%` : tick(x))) },
      { ...axis, size: 50, gap: 6, space: 34, ...(isCount && { incrs: WHOLE }), values: (_, ticks) => ticks.map(tick) },
    ],
    series: [{}, ...chart.lines.flatMap((line, place) => {
      const stroke = colours[`line-${place}`];
      return [{ stroke, width: 2, dash: line.control ? [5, 4] : [], points: { show: line.rows.length < 40, size: 5, fill: stroke } }, edge, edge];
    })],
    bands: chart.lines.map((_, place) => ({ series: [3 * place + 3, 3 * place + 2], fill: colours[`line-${place}`].replace(")", `, ${opacity})`) })),
    hooks: { draw: [(plot) => drawMarks(plot, chart, colours)], setCursor: [(plot) => showValues(plot, chart, tip)] },
  };
  const tables = chart.lines.map((line) => [0, 1, 2, 3].map((column) => line.rows.map((row) => row[column])));
  const plot = new uPlot(options, uPlot.join(tables), holder);
  plot.over.append(tip);
  return plot;
}

const resizing = new ResizeObserver((changes) => {
  for (const { target } of changes) plots.get(target)?.setSize({ width: target.clientWidth, height: target.clientHeight });
});

function drawAll(again) {
  for (const [holder, plot] of plots) {
    if (again || !plot.root.isConnected) {
      plot.destroy();
      plots.delete(holder);
      resizing.unobserve(holder);
    }
  }
  const names = ["ink", "muted", "grid", "surface", ...Array.from({ length: 8 }, (_, place) => `line-${place}`)];
  const colours = Object.fromEntries(names.map((name) => [name, colour(name)]));
  for (const holder of document.querySelectorAll(".plot:empty")) {
    plots.set(holder, draw(holder, colours));
    resizing.observe(holder);
  }
}

document.fonts.load(FONT).finally(() => drawAll());
document.addEventListener("renewed", () => drawAll());
document.addEventListener("theme", () => drawAll(true));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(true));
