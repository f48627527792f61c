// The look that all plots share, and their zoom. Names reach the page through textContent alone.
"use strict";

const INK = "#1d2430";
const MARGIN = { l: 60, r: 30, t: 26, b: 44 };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// One layer for each colour, the first on top.
function swatch(colours) {
  const made = element("span", "swatch");
  const stops = colours.map((colour, at) => `${colour} ${(100 * at) / colours.length}% ${(100 * (at + 1)) / colours.length}%`);
  made.style.background = `linear-gradient(${stops})`;
  return made;
}

// Plots that show one view: a range for some of `xaxis` and `yaxis`, never beyond `home`. Each zoom is a step in the history.
class Plots {
  static all = [];

  // `figure(at, view, pixels)` gives the traces and layout of one holder.
  constructor(holders, home, figure) {
    Object.assign(this, { holders, home, figure, number: Plots.all.push(this) - 1 });
    this.view = this.remembered();
  }

  static views() {
    return { views: Plots.all.map((each) => each.view) };
  }

  remembered() {
    return history.state?.views?.[this.number] ?? this.home;
  }

  // Nothing is drawn before this.
  start() {
    if (this.started) return;
    this.started = true;
    this.draw();
    for (const holder of this.holders) holder.on("plotly_relayout", () => this.go(this.viewOf(holder)));
    for (const holder of this.holders) holder.on("plotly_doubleclick", () => this.go(this.home));
    new ResizeObserver(() => this.holders[0].clientWidth !== this.width && this.draw()).observe(this.holders[0]);
  }

  viewOf(holder) {
    return Object.fromEntries(Object.keys(this.home).map((axis) => [axis, [...holder.layout[axis].range]]));
  }

  go(wanted) {
    const inside = ([low, high], [least, most]) => {
      const length = Math.min(high - low, most - least);
      const first = Math.min(Math.max(low, least), most - length);
      return low >= least && high <= most ? [low, high] : length === most - least ? [least, most] : [first, first + length];
    };
    const view = Object.fromEntries(Object.entries(this.home).map(([axis, ends]) => [axis, inside(wanted[axis], ends)]));
    const moved = JSON.stringify(view) !== JSON.stringify(this.view);
    if (moved) history.replaceState(Plots.views(), "");
    this.view = view;
    if (moved) history.pushState(Plots.views(), "");
    if (moved || this.holders.some((each) => JSON.stringify(this.viewOf(each)) !== JSON.stringify(view))) this.draw();
  }

  draw() {
    if (!this.started) return;
    this.width = this.holders[0].clientWidth;
    const axis = { gridcolor: "#e3e6ea", linecolor: "#d5d9df", zeroline: false };
    const all = { name: "all", title: "Show all", icon: Plotly.Icons.home, click: () => this.go(this.home) };
    const modeBarButtons = [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", all, "toImage"]];
    this.config ??= { displaylogo: false, showTips: false, doubleClick: false, modeBarButtons };
    this.holders.forEach((holder, at) => {
      const [width, height] = [holder.clientWidth, holder.clientHeight];
      const pixels = { x: width - MARGIN.l - MARGIN.r, y: height - MARGIN.t - MARGIN.b };
      const { traces, layout } = this.figure(at, structuredClone(this.view), pixels);
      const whole = {
        font: { family: "system-ui, sans-serif", size: 12, color: INK },
        margin: { ...MARGIN },
        hovermode: "closest",
        showlegend: false,
        dragmode: holder.layout?.dragmode ?? "zoom",
        width,
        height,
        ...layout,
        xaxis: { ...axis, ...layout.xaxis },
        yaxis: { ...axis, ...layout.yaxis },
      };
      Plotly.react(holder, traces, whole, this.config);
      // So that it shrinks to fit a printed page.
      for (const layer of holder.querySelectorAll(".main-svg")) layer.setAttribute("viewBox", `0 0 ${width} ${height}`);
    });
  }
}

addEventListener("popstate", ({ state }) => {
  // A link to a section makes a step that has no views yet.
  if (!state) history.replaceState(Plots.views(), "");
  for (const each of Plots.all) {
    if (JSON.stringify(each.remembered()) === JSON.stringify(each.view)) continue;
    each.view = each.remembered();
    each.draw();
  }
});
