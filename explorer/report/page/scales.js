// Where the values of a map's axis lie. Places are in plotly's units: the logarithm on a log axis.
"use strict";

const CELLS_AROUND = 20;
const LONE_PIXELS = 3; // to each side of a value that has no near neighbour, or its cell could not be seen

class Scale {
  constructor({ name, values, scale, step }) {
    Object.assign(this, { name, values, step, log: scale === "log", ordinal: scale === "ordinal" });
    this.places = values.map((value, at) => (this.ordinal ? at : this.warp(value)));
    const [low, high] = [this.edge(0, -1, 0), this.edge(values.length - 1, 1, 0)];
    const room = (side, at) => (this.joined(at, at - side) ? 0 : (high - low) / 80);
    this.home = [low - room(-1, 0), high + room(1, values.length - 1)];
  }

  warp(value) {
    return this.log ? Math.log10(value) : value;
  }

  unwarp(place) {
    return this.log ? 10 ** place : place;
  }

  // Whether no size was skipped between two neighbours, other than by the axis's own step.
  joined(a, b) {
    return b in this.values && (this.ordinal || Math.abs(this.values[a] - this.values[b]) <= this.step);
  }

  // Where a value's cell ends on one side. Beside a gap it is at least `least` wide, if that leaves most of the gap.
  edge(at, side, least) {
    const [value, place, next] = [this.values[at], this.places[at], at + side];
    if (this.ordinal) return at + side / 2;
    if (this.joined(at, next)) return this.warp((value + this.values[next]) / 2);
    const half = next in this.values || !this.joined(at, at - side) ? 0.5 : Math.min(this.step / 2, this.log ? value / 2 : Infinity);
    const room = next in this.values ? 0.3 * Math.abs(this.places[next] - place) : Infinity;
    return place + side * Math.max(Math.abs(this.warp(value + side * half) - place), Math.min(least, room));
  }

  // The cells in and next to a range: their edges, and for each the value's index, or null for a gap.
  cells([low, high], pixels) {
    const least = (LONE_PIXELS * (high - low)) / pixels;
    const first = Math.max(this.places.findLastIndex((place) => place < low), 0);
    const beyond = this.places.findIndex((place) => place > high);
    const last = beyond < 0 ? this.values.length - 1 : beyond;
    const [edges, indices] = [[this.edge(first, -1, least)], []];
    for (let at = first; at <= last; at++) {
      if (at > first && !this.joined(at - 1, at)) {
        indices.push(null);
        edges.push(this.edge(at, -1, least));
      }
      indices.push(at);
      edges.push(this.edge(at, 1, least));
    }
    return { edges: edges.map((place) => this.unwarp(place)), indices };
  }

  coordinate(at) {
    return this.ordinal ? at : this.values[at];
  }

  shows([low, high], at) {
    return this.places[at] >= low && this.places[at] <= high;
  }

  around(first, last) {
    return [this.edge(Math.max(first - CELLS_AROUND, 0), -1, 0), this.edge(Math.min(last + CELLS_AROUND, this.values.length - 1), 1, 0)];
  }

  layout(range, pixels, upright) {
    const own = this.ordinal || this.values.length <= FEW_VALUES;
    const values = own ? this.values.filter((_, at) => this.shows(range, at)) : null;
    const placeOf = this.ordinal ? (value) => this.values.indexOf(value) : undefined;
    const note = this.ordinal ? " (uneven steps)" : this.step > 1 && !own ? ` (probed in steps of ${this.step})` : "";
    return {
      title: { text: this.name + note, standoff: 6 },
      type: this.log ? "log" : "linear",
      range,
      ticks: "outside",
      showgrid: false,
      automargin: upright,
      ...ticks(range, pixels, { log: this.log, whole: true, upright, values, placeOf }),
    };
  }
}
