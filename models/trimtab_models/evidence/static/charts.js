for (const chart of document.querySelectorAll("[data-figure]")) {
  const { data, layout } = JSON.parse(chart.dataset.figure);
  const font = { family: getComputedStyle(chart).fontFamily, size: 12 };
  Plotly.newPlot(chart, data, { ...layout, font }, { displayModeBar: false, responsive: true });
}
