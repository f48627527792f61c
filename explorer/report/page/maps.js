// The maps. Names reach the page through textContent alone: plotly would read the tags in them.
"use strict";

const LEGEND_ENTRIES = 14;
const MOST_MARKERS = 20000;
const MOST_BORDERS = 30000;
const COLOUR_BAR_PIXELS = 40;
const tip = document.getElementById("tip");

// Each segment is [x, y, x, y].
function strokes(name, segments, line) {
  const [x, y] = [0, 1].map((axis) => segments.flatMap((ends) => [ends[axis], ends[axis + 2], null]));
  return { type: "scatter", mode: "lines", name, x, y, line: { width: 1, simplify: false, ...line }, hoverinfo: "skip" };
}

class Facet {
  constructor(atlas, data) {
    Object.assign(this, { atlas, data, plane: data.axes.length > 1, ideal: atlas.heat?.ideal, alone: "" });
    [this.x, this.y] = data.axes.map((axis) => new Scale(axis));
    this.width = this.x.values.length;
    this.times = new Map(data.timed.map(([cell, , , words]) => [cell, words]));
    const timed = data.timed.filter(([, us]) => us !== null);
    this.slowness = new Map(timed.map(([cell, us, multiple]) => [cell, this.ideal ? multiple : us]));
    const holders = [element("div", "plot which"), ...(timed.length ? [element("div", "plot slow")] : [])];
    const figures = this.captions().map((text, at) => element("figure", "", element("figcaption", "", text), holders[at] ?? ""));
    this.node = element("div", `facet ${this.plane ? "plane" : "line"}`, element("div", "figures", ...figures), this.legend());
    if (data.title) this.node.prepend(element("h3", "", data.title));
    const home = { xaxis: this.x.home, ...(this.plane && { yaxis: this.y.home }) };
    this.plots = new Plots(holders, home, (at, view, pixels) => this.figure(at === 1, view, pixels));
  }

  captions() {
    const dots = this.x.values.some((_, at) => at > 0 && !this.x.joined(at - 1, at) && this.differ(at - 1, at));
    const marks = this.plane
      ? "White lines part signatures of one colour."
      : `Ticks mark switches${dots ? ", and dots a gap with one somewhere in it" : ""}.`;
    const slow =
      `How slow: time ${this.ideal ? "as a multiple of the ideal" : "in µs, since a floor is not known"}. ` +
      `${this.plane ? "Grey is not timed. " : ""}Rings mark cliffs and steps.`;
    return [`Which kernel. ${marks}`, this.slowness.size ? slow : "Nothing on this map was timed."];
  }

  kernel(cell) {
    return this.atlas.kernels[this.data.cells[cell]];
  }

  differ(one, other) {
    const [a, b] = [this.kernel(one), this.kernel(other)];
    return a.known && b.known && a.name !== b.name;
  }

  // One entry for each family and tile, which is what a colour stands for.
  legend() {
    const counts = this.atlas.kernels.map(() => 0);
    for (const kernel of this.data.cells) counts[kernel]++;
    const groups = new Map();
    this.atlas.kernels.forEach(({ group, label, colours }, at) => {
      if (!counts[at]) return;
      if (!groups.has(group)) groups.set(group, { group, colours, labels: new Set(), count: 0 });
      groups.get(group).labels.add(label);
      groups.get(group).count += counts[at];
    });
    const entries = [...groups.values()].sort((a, b) => b.count - a.count);
    const shown = entries.slice(0, LEGEND_ENTRIES).map(({ group, colours, labels }) => {
      return element("span", "", swatch(colours), labels.size > 1 ? `${group} (${labels.size} variants)` : [...labels][0]);
    });
    if (entries.length > shown.length) shown.push(element("span", "muted", `and ${entries.length - shown.length} rarer ones`));
    const gaps = [this.x, this.y].some((axis) => axis?.values.some((_, at) => at > 0 && !axis.joined(at - 1, at)));
    if (gaps && !groups.has("not probed")) shown.push(element("span", "", swatch([this.atlas.unknown]), "not probed"));
    const labels = entries.flatMap((entry) => [...entry.labels]);
    if (labels.length > Math.min(entries.length, LEGEND_ENTRIES)) shown.push(this.chooser(labels));
    return element("div", "legend", ...shown);
  }

  chooser(labels) {
    const sorted = labels.sort(new Intl.Collator("en", { numeric: true }).compare);
    const list = element("select", "", new Option("every signature", ""), ...sorted.map((label) => new Option(label, label)));
    list.onchange = () => {
      this.alone = list.value;
      this.plots.draw();
    };
    return element("label", "", "Show ", list);
  }

  figure(slow, view, pixels) {
    const across = pixels.x - (slow && this.plane ? COLOUR_BAR_PIXELS : 0);
    const columns = this.x.cells(view.xaxis, across);
    // A line has two rows, for a call's second kernel and its first.
    const rows = this.plane ? this.y.cells(view.yaxis, pixels.y) : { edges: [0, 0.5, 1], indices: [0, 0] };
    const cellAt = (row, column) => {
      const [up, along] = [rows.indices[row], columns.indices[column]];
      return up === null || along === null ? null : up * this.width + along;
    };
    const grid = { rows, columns, cellAt };
    (this.grids ??= [])[Number(slow)] = grid;
    const yaxis = this.plane ? this.y.layout(view.yaxis, pixels.y, true) : slow ? this.timeAxis(view, pixels.y) : { visible: false, range: [0, 1.3] };
    return {
      traces: slow ? this.howSlow(grid) : this.whichKernel(grid),
      layout: {
        hoverdistance: this.plane ? 1 : 20,
        plot_bgcolor: this.plane ? this.atlas.unknown : "#fff",
        xaxis: this.x.layout(view.xaxis, across, false),
        yaxis: { fixedrange: !this.plane, ...yaxis },
      },
    };
  }

  // It follows the points in view.
  timeAxis(view, pixels) {
    const seen = [...this.slowness].filter(([cell]) => this.x.shows(view.xaxis, cell));
    const places = (seen.length ? seen : [...this.slowness]).map(([, value]) => Math.log10(value)).filter(isFinite);
    const [low, high] = [Math.min, Math.max].map((pick) => places.reduce((a, b) => pick(a, b), places[0] ?? 0));
    const room = Math.max((high - low) * 0.06, 0.02);
    const range = [low - room, high + room];
    return { type: "log", title: { text: this.ideal ? "× ideal" : "µs" }, range, ...ticks(range, pixels, { log: true, upright: true }) };
  }

  heatmap({ rows, columns, cellAt }, valueOf, style) {
    const z = rows.indices.map((_, row) => columns.indices.map((_, column) => valueOf(cellAt(row, column), row)));
    return { type: "heatmap", x: columns.edges, y: rows.edges, z, hoverinfo: "none", ...style };
  }

  markers(cells, marker, hoverinfo) {
    const x = cells.map((cell) => this.x.coordinate(cell % this.width));
    const y = cells.map((cell) => (this.plane ? this.y.coordinate(Math.floor(cell / this.width)) : this.slowness.get(cell)));
    return { type: "scatter", mode: "markers", x, y, customdata: cells, marker, hoverinfo };
  }

  whichKernel(grid) {
    const { kernels, unknown } = this.atlas;
    const layer = (at) => kernels.map(({ colours, label }) => (this.alone && label !== this.alone ? "#ffffff" : (colours[at] ?? colours[0])));
    const colours = [...layer(0), ...(this.plane ? [] : layer(1)), unknown];
    const last = colours.length - 1;
    const colorscale = colours.map((colour, at) => [at / last, colour]);
    const valueOf = (cell, row) => (cell === null ? last : this.data.cells[cell] + (this.plane || row ? 0 : kernels.length));
    const map = this.heatmap(grid, valueOf, { colorscale, zmin: 0, zmax: last, showscale: false });
    return [map, ...(this.plane ? [this.borders(grid)] : this.switchTicks(grid))];
  }

  // A band's regions are narrower than a pixel, so the strip alone could show it as one kernel.
  switchTicks({ columns: { edges, indices } }) {
    const [found, bracketed] = [[], []];
    indices.forEach((at, column) => {
      const before = indices[column - 1];
      if (at === null && this.differ(before, before + 1)) bracketed.push([edges[column], 1.17, edges[column + 1], 1.17]);
      else if (column && at !== null && before !== null && this.differ(before, at)) found.push([edges[column], 1.05, edges[column], 1.3]);
    });
    return [strokes("switches", found, { color: INK }), strokes("bracketed", bracketed, { color: INK, dash: "2px,2px" })];
  }

  borders({ rows, columns, cellAt }) {
    const parted = (a, b) => a !== null && b !== null && this.differ(a, b) && this.kernel(a).colours[0] === this.kernel(b).colours[0];
    const segments = [];
    const trace = (lines, steps, isBorder, segment) => {
      for (let line = 1; line < lines; line++) {
        for (let step = 0; step < steps; step++) {
          const first = step;
          while (step < steps && isBorder(line, step)) step++;
          if (step > first) segments.push(segment(line, first, step));
        }
      }
    };
    const [x, y, width, height] = [columns.edges, rows.edges, columns.indices.length, rows.indices.length];
    trace(width, height, (column, row) => parted(cellAt(row, column - 1), cellAt(row, column)), (at, a, b) => [x[at], y[a], x[at], y[b]]);
    trace(height, width, (row, column) => parted(cellAt(row - 1, column), cellAt(row, column)), (at, a, b) => [x[a], y[at], x[b], y[at]]);
    // More would hide the colours, so they wait for a zoom.
    return strokes("borders", segments.length > MOST_BORDERS ? [] : segments, { color: "#ffffffb0", width: width > 100 ? 0.5 : 1.2 });
  }

  howSlow(grid) {
    const ring = { symbol: "circle-open", size: 10, color: INK, line: { width: 1 } };
    const rings = this.markers(this.data.cliffs, ring, "skip");
    if (!this.plane) {
      const cells = [...this.slowness.keys()];
      return [rings, this.markers(cells, { size: 6, color: cells.map((cell) => this.kernel(cell).colours[0]) }, "none")];
    }
    const { ends, ticks: marks } = this.atlas.heat ?? { ends: [1, 2], ticks: [] };
    const [zmin, zmax] = ends.map(Math.log2);
    const ticktext = marks.map((mark) => mark + (this.ideal ? "×" : " µs"));
    const colorbar = { tickvals: marks.map(Math.log2), ticktext, thickness: 12, outlinewidth: 0 };
    const valueOf = (cell) => (this.slowness.has(cell) ? Math.log2(this.slowness.get(cell)) : null);
    const colorscale = this.atlas.slowness;
    // A few timed cells among many would be specks, so each also gets a marker that does not shrink.
    const few = this.slowness.size < Math.min(this.data.cells.length / 10, MOST_MARKERS) ? [...this.slowness.keys()] : [];
    const square = { symbol: "square", size: 6, color: few.map(valueOf), colorscale, cmin: zmin, cmax: zmax };
    return [this.heatmap(grid, valueOf, { colorscale, zmin, zmax, colorbar }), this.markers(few, square, "none"), rings];
  }

  draw() {
    if (this.plots.started) return;
    this.plots.start();
    this.plots.holders.forEach((holder, at) => {
      holder.on("plotly_hover", ({ points: [point], event }) => this.tell(point, this.grids[at], event));
      // plotly would zoom with a finger. Without it a swipe scrolls the page, and a tap arrives as a mouse's move.
      holder.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
      holder.on("plotly_unhover", () => (tip.hidden = true));
    });
  }

  zoomTo(left, right, bottom, top) {
    this.draw();
    this.plots.go({ xaxis: this.x.around(left, right), ...(this.plane && { yaxis: this.y.around(bottom, top) }) });
    this.node.scrollIntoView();
  }

  describe(cell) {
    if (cell === null) return [element("div", "kernel", swatch([this.atlas.unknown]), "not probed")];
    const indices = [cell % this.width, Math.floor(cell / this.width)];
    const sizes = { ...this.data.sizes };
    this.data.axes.forEach(({ fields, values }, at) => fields.forEach((field) => (sizes[field] = values[indices[at]])));
    const kernel = this.kernel(cell);
    return [
      element("div", "sizes", Object.entries(sizes).map((pair) => pair.join(" ")).join(", ")),
      element("div", "kernel", swatch(kernel.colours), kernel.label),
      element("div", "time", this.times.get(cell) ?? "not timed"),
      element("div", "name", kernel.name),
    ];
  }

  tell(point, grid, { clientX, clientY }) {
    tip.replaceChildren(...this.describe(point.customdata ?? grid.cellAt(...point.pointNumber)));
    tip.hidden = false;
    tip.style.left = "0";
    const beside = (at, size, room) => `${Math.max(at + size + 24 < room ? at + 14 : at - size - 14, 0)}px`;
    tip.style.top = beside(clientY, tip.offsetHeight, innerHeight);
    tip.style.left = beside(clientX, tip.offsetWidth, innerWidth);
  }
}

for (const holder of document.querySelectorAll(".atlas")) {
  const atlas = JSON.parse(holder.removeChild(holder.querySelector("script")).textContent);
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
    const [facet, ...ends] = target.dataset.place.split(",").map(Number);
    facets[facet].zoomTo(...ends);
  });
}
addEventListener("scroll", () => (tip.hidden = true));
