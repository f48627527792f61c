// The look that all plots share, and the charts that arrive as whole plotly figures.
"use strict";

function dataOf(holder) {
  const block = holder.querySelector("script");
  block.remove();
  return JSON.parse(block.textContent);
}

function plot(holder, traces, layout) {
  const axis = { gridcolor: "#e3e6ea", linecolor: "#d5d9df", zeroline: false, automargin: true };
  const whole = {
    font: { family: "system-ui, sans-serif", size: 12, color: "#1d2430" },
    margin: { l: 60, r: 20, t: 26, b: 44 },
    hovermode: "closest",
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  return Plotly.newPlot(holder, traces, whole, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d", "toImage"]],
  });
}

for (const holder of document.querySelectorAll(".chart")) {
  const figure = dataOf(holder);
  plot(holder, figure.data, figure.layout);
}
