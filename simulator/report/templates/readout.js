// Shows the values under the pointer. The page is complete without it.
for (const figure of document.querySelectorAll("figure")) {
  const { start, seconds, points, unit } = figure.dataset;
  const plot = figure.querySelector(".plot");
  const layers = [...figure.querySelectorAll("li")].map((li) => [li.textContent, JSON.parse(li.dataset.values)]);
  const cursor = plot.appendChild(Object.assign(document.createElement("div"), { className: "cursor", hidden: true }));
  const readout = cursor.appendChild(document.createElement("output"));
  plot.onpointerleave = () => (cursor.hidden = true);
  plot.onpointermove = plot.onpointerdown = (event) => {
    const frame = plot.getBoundingClientRect();
    const share = Math.min(Math.max((event.clientX - frame.left) / frame.width, 0), 0.9999);
    const point = Math.floor(share * points);
    const time = new Date((Number(start) + point * seconds) * 1000).toUTCString().slice(0, seconds < 86400 ? 22 : 16);
    readout.textContent = [time, ...layers.map(([label, values]) => `${label}: ${values[point] === null ? "unknown" : `${values[point]} ${unit}`}`)].join("\n");
    readout.style.transform = `translateX(${-share * 100}%)`;
    cursor.style.left = `${share * 100}%`;
    cursor.hidden = false;
  };
}
