// Draws the comparison's plots, in the page's colours.
"use strict";

const PLOT_BUTTONS = [["zoom2d", "resetScale2d", "toImage"]];

function drawPlots() {
  const plots = JSON.parse(document.getElementById("data").textContent);
  const style = getComputedStyle(document.body);
  const [soft, grid, card] = ["soft", "grid", "card"].map((name) => style.getPropertyValue(`--${name}`));
  const axis = { gridcolor: grid, zerolinecolor: grid, automargin: true };
  document.querySelectorAll(".plot").forEach((element, position) => {
    const { traces, xaxis, yFormat, minWidth } = plots[position];
    element.style.minWidth = `${minWidth}px`;
    for (const trace of traces) if (trace.type === "bar") trace.error_y.color = soft;
    const layout = {
      font: { family: style.fontFamily, size: 12, color: soft },
      paper_bgcolor: card,
      plot_bgcolor: card,
      margin: { l: 48, r: 16, t: 30, b: 54 },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger scrolls
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      hovermode: "x unified",
      hoverlabel: { namelength: -1 },
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, rangemode: "tozero", hoverformat: yFormat },
      // A saved picture keeps the mark.
      annotations: "synthetic" in element.dataset ? [syntheticMark(style)] : [],
    };
    const config = { responsive: true, displaylogo: false, modeBarButtons: PLOT_BUTTONS };
    Plotly.react(element, traces, layout, config).then(() => (element.dataset.drawn = ""));
  });
}

function syntheticMark(style) {
  const [color, bgcolor] = ["warn", "warn-wash"].map((name) => style.getPropertyValue(`--${name}`));
  const corner = { xref: "paper", yref: "paper", x: 1, y: 1, xanchor: "right", yanchor: "bottom" };
  return { ...corner, text: "synthetic", showarrow: false, font: { color }, bgcolor };
}

drawPlots();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawPlots);
