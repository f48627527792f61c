// The maps. Names reach the page through textContent alone: plotly would read the tags in them.
"use strict";

const LEGEND_ENTRIES = 14;
const MOST_MARKERS = 20000;
const CELLS_AROUND = 20;
const tip = document.getElementById("tip");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

// Cells end halfway to their neighbours, so that each holds its own value however uneven the axis is.
function scaleOf({ name, values }, inPlane) {
  const even = values.every((value, at) => at < 2 || value - values[at - 1] === values[1] - values[0]);
  const log = values[0] > 0 && values.at(-1) / values[0] >= (even ? 1000 : 30) && !(even && inPlane);
  const at = log ? values.map(Math.log10) : values;
  const inner = at.slice(1).map((value, index) => (value + at[index]) / 2);
  const bounds = inner.length ? [2 * at[0] - inner[0], ...inner, 2 * at.at(-1) - inner.at(-1)] : [at[0] - 0.5, at[0] + 0.5];
  return {
    values,
    edges: log ? bounds.map((bound) => 10 ** bound) : bounds,
    layout: () => ({
      title: { text: name, standoff: 6 },
      type: log ? "log" : "linear",
      range: [bounds[0], bounds.at(-1)],
      autorangeoptions: { minallowed: bounds[0], maxallowed: bounds.at(-1) },
      tickformat: ".10~r",
      nticks: 10,
      ticks: "outside",
      showgrid: false,
    }),
    around: (index) => [bounds[Math.max(index - CELLS_AROUND, 0)], bounds[Math.min(index + CELLS_AROUND + 1, values.length)]],
  };
}

class Facet {
  constructor(atlas, data) {
    Object.assign(this, { atlas, data, plane: data.axes.length > 1 });
    [this.x, this.y] = data.axes.map((axis) => scaleOf(axis, this.plane));
    this.width = this.x.values.length;
    this.times = new Map(data.timed.map(([cell, , , words]) => [cell, words]));
    const timed = data.timed.filter(([, us]) => us !== null);
    this.floors = timed.every(([, , multiple]) => multiple !== null);
    this.slowness = new Map(timed.map(([cell, us, multiple]) => [cell, this.floors ? multiple : us]));
    this.plots = [element("div", "plot which"), element("div", "plot slow")];
    const captions = [
      this.plane ? "Which kernel" : "Which kernel. Ticks mark switches; zoom in where they crowd.",
      `How slow: time ${this.floors ? "as a multiple of the floor" : "in µs, since a floor is not known"}. ` +
        `${this.plane ? "Grey is not timed. " : ""}Rings mark cliffs and steps.`,
    ];
    const figures = this.plots.map((each, at) => element("figure", "", element("figcaption", "", captions[at]), each));
    this.node = element("div", `facet ${this.plane ? "plane" : "line"}`, element("div", "figures", ...figures), this.legend());
    if (data.title) this.node.prepend(element("h3", "", data.title));
  }

  legend() {
    const { kernels } = this.atlas;
    const cells = kernels.map(() => 0);
    for (const kernel of this.data.cells) cells[kernel]++;
    const byLabel = new Map();
    kernels.forEach(({ label, colour }, at) => {
      if (cells[at]) byLabel.set(label, { label, colour, count: cells[at] + (byLabel.get(label)?.count ?? 0) });
    });
    const entries = [...byLabel.values()].sort((a, b) => b.count - a.count);
    const shown = entries.slice(0, LEGEND_ENTRIES).map(({ label, colour }) => element("span", "", swatch(colour), label));
    if (entries.length > shown.length) shown.push(element("span", "muted", `and ${entries.length - shown.length} rarer ones`));
    return element("div", "legend", ...shown);
  }

  heatmap(valueOf, style) {
    const z = (this.y?.values ?? [0]).map((_, row) => this.x.values.map((_, column) => valueOf(row * this.width + column)));
    return { type: "heatmap", x: this.x.edges, y: this.y?.edges ?? [0, 1], z, hoverinfo: "none", ...style };
  }

  markers(cells, marker, hoverinfo) {
    const x = cells.map((cell) => this.x.values[cell % this.width]);
    const y = cells.map((cell) => (this.plane ? this.y.values[Math.floor(cell / this.width)] : this.slowness.get(cell)));
    return { type: "scatter", mode: "markers", x, y, customdata: cells, marker, hoverinfo };
  }

  whichKernel() {
    const colours = [...this.atlas.kernels.map((kernel) => kernel.colour), this.atlas.unknown];
    const last = colours.length - 1;
    const colorscale = colours.map((colour, at) => [at / last, colour]);
    const map = this.heatmap((cell) => this.data.cells[cell], { colorscale, zmin: 0, zmax: last, showscale: false });
    return this.plane ? [map] : [map, this.switchTicks()];
  }

  // A band's regions are narrower than a pixel, so the strip alone could show it as one kernel.
  switchTicks() {
    const names = this.data.cells.map((kernel) => this.atlas.kernels[kernel].name);
    const edges = this.x.edges.filter((_, at) => at > 0 && at < names.length && names[at] !== names[at - 1]);
    const [x, y] = [edges.flatMap((edge) => [edge, edge, null]), edges.flatMap(() => [1.05, 1.3, null])];
    return { type: "scatter", mode: "lines", x, y, line: { color: "#1d2430", width: 1 }, hoverinfo: "skip" };
  }

  howSlow() {
    const ring = { symbol: "circle-open", size: 10, color: "#1d2430", line: { width: 1 } };
    const rings = this.markers(this.data.cliffs, ring, "skip");
    if (!this.plane) {
      const cells = [...this.slowness.keys()];
      const color = cells.map((cell) => this.atlas.kernels[this.data.cells[cell]].colour);
      return [rings, this.markers(cells, { size: 6, color }, "none")];
    }
    const logs = [...this.slowness.values()].map(Math.log2).sort((a, b) => a - b);
    const zmin = logs[0] ?? 0;
    const zmax = Math.max(logs.at(-1) ?? 0, zmin + 1);
    const tickvals = [0, 1, 2, 3, 4].map((step) => zmin + ((zmax - zmin) * step) / 4);
    const ticktext = tickvals.map((log) => Number((2 ** log).toPrecision(2)) + (this.floors ? "×" : " µs"));
    const colorbar = { tickvals, ticktext, thickness: 12, outlinewidth: 0 };
    const valueOf = (cell) => (this.slowness.has(cell) ? Math.log2(this.slowness.get(cell)) : null);
    const colorscale = this.atlas.slowness;
    // A few timed cells among many would be specks, so each also gets a marker that does not shrink.
    const few = this.slowness.size < Math.min(this.data.cells.length / 10, MOST_MARKERS) ? [...this.slowness.keys()] : [];
    const square = { symbol: "square", size: 6, color: few.map(valueOf), colorscale, cmin: zmin, cmax: zmax };
    return [this.heatmap(valueOf, { colorscale, zmin, zmax, colorbar }), this.markers(few, square, "none"), rings];
  }

  layout(slow) {
    const line = slow ? { type: "log", title: { text: this.floors ? "× floor" : "µs" }, tickformat: ".3~r" } : { visible: false, range: [0, 1.3] };
    return {
      showlegend: false,
      hoverdistance: this.plane ? 1 : 20,
      plot_bgcolor: this.plane ? this.atlas.unknown : "#fff",
      xaxis: this.x.layout(),
      yaxis: this.plane ? this.y.layout() : { ...line, fixedrange: true, automargin: false },
    };
  }

  draw() {
    this.drawn ??= Promise.all(
      [this.whichKernel(), this.howSlow()].map(async (traces, at) => {
        const holder = await plot(this.plots[at], traces, this.layout(at === 1));
        holder.on("plotly_hover", ({ points: [point], event }) => this.tell(point, event));
        holder.on("plotly_unhover", () => (tip.hidden = true));
        holder.on("plotly_relayout", () => this.follow(holder, this.plots[1 - at]));
      }),
    );
    return this.drawn;
  }

  follow(leader, follower) {
    const axes = this.plane ? ["xaxis", "yaxis"] : ["xaxis"];
    const moved = axes.filter((axis) => String(leader.layout[axis].range) !== String(follower.layout[axis].range));
    if (moved.length) Plotly.relayout(follower, Object.fromEntries(moved.map((axis) => [`${axis}.range`, [...leader.layout[axis].range]])));
  }

  async zoomTo(column, row) {
    this.node.scrollIntoView();
    await this.draw();
    await Plotly.relayout(this.plots[0], { "xaxis.range": this.x.around(column), ...(this.plane && { "yaxis.range": this.y.around(row) }) });
  }

  tell(point, { clientX, clientY }) {
    const cell = point.customdata ?? point.pointNumber[0] * this.width + point.pointNumber[1];
    const indices = [cell % this.width, Math.floor(cell / this.width)];
    const sizes = { ...this.data.sizes };
    this.data.axes.forEach(({ fields, values }, at) => fields.forEach((field) => (sizes[field] = values[indices[at]])));
    const kernel = this.atlas.kernels[this.data.cells[cell]];
    tip.replaceChildren(
      element("div", "sizes", Object.entries(sizes).map((pair) => pair.join(" ")).join(", ")),
      element("div", "kernel", swatch(kernel.colour), kernel.label),
      element("div", "time", this.times.get(cell) ?? "not timed"),
      element("div", "name", kernel.name),
    );
    tip.hidden = false;
    tip.style.left = "0";
    const beside = (at, size, room) => `${Math.max(at + size + 24 < room ? at + 14 : at - size - 14, 0)}px`;
    tip.style.top = beside(clientY, tip.offsetHeight, innerHeight);
    tip.style.left = beside(clientX, tip.offsetWidth, innerWidth);
  }
}

for (const holder of document.querySelectorAll(".atlas")) {
  const atlas = dataOf(holder);
  const facets = atlas.facets.map((data) => new Facet(atlas, data));
  for (const facet of facets) {
    holder.append(facet.node);
    // A map of a million cells takes seconds to draw, which should not hold up the findings.
    const watch = (entries) => entries.some((entry) => entry.isIntersecting) && facet.draw();
    new IntersectionObserver(watch, { rootMargin: "400px" }).observe(facet.node);
    addEventListener("beforeprint", () => facet.draw());
  }
  document.addEventListener("click", ({ target }) => {
    if (!target.dataset?.place) return;
    const [facet, column, row] = target.dataset.place.split(",").map(Number);
    facets[facet].zoomTo(column, row);
  });
}
addEventListener("scroll", () => (tip.hidden = true));
