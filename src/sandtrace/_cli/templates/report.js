"use strict";
// The page is whole without this script, which adds zoom, a time axis, filters and paging.
const byId = (id) => document.getElementById(id);
document.documentElement.classList.add("live");

function setUpTimeline() {
  const [scroller, axis, zoom] = ["scroller", "axis", "zoom"].map(byId);
  const length = Number(axis.dataset.ms);

  function drawAxis() {
    const pixelsPerMs = axis.offsetWidth / length;
    const [unit, name] = [[36e5, "h"], [6e4, "min"], [1e3, "s"], [1, "ms"]].find(([ms]) => 2 * ms <= length) ?? [1, "ms"];
    const least = 90 / pixelsPerMs / unit;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least) * unit;
    const [from, to] = [scroller.scrollLeft, scroller.scrollLeft + scroller.clientWidth].map((x) => x / pixelsPerMs);
    axis.replaceChildren();
    for (let n = Math.floor(from / step); n * step < Math.min(to, length); n++) {
      const tick = axis.appendChild(document.createElement("span"));
      tick.style.left = `${(100 * n * step) / length}%`;
      tick.textContent = `${Number(((n * step) / unit).toPrecision(9))} ${name}`;
    }
  }

  zoom.addEventListener("input", () => {
    const half = (scroller.clientWidth - scroller.scrollWidth + axis.offsetWidth) / 2;
    const middle = (scroller.scrollLeft + half) / axis.offsetWidth;
    byId("lanes").style.width = `${100 * 2 ** zoom.value}%`;
    scroller.scrollLeft = middle * axis.offsetWidth - half;
    drawAxis();
  });
  scroller.addEventListener("scroll", drawAxis);
  new ResizeObserver(drawAxis).observe(scroller);
}

// Returns a function that turns to the page of a row.
function setUpCommands() {
  const PAGE = 100;
  const [search, outcome, previous, next] = ["search", "outcome", "previous", "next"].map(byId);
  const rows = [...document.querySelectorAll("#commands tbody tr")];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  let first = 0;

  function show(from) {
    const text = search.value.toLowerCase();
    const matching = rows.filter((row, i) => texts[i].includes(text) && ["", row.dataset.outcome].includes(outcome.value));
    const page = new Set(matching.slice((first = from), from + PAGE));
    for (const row of rows) row.hidden = !page.has(row);
    byId("shown").value = page.size ? `${first + 1}–${first + page.size} of ${matching.length}` : "no match";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= matching.length;
  }

  for (const filter of [search, outcome]) filter.addEventListener("input", () => show(0));
  previous.addEventListener("click", () => show(first - PAGE));
  next.addEventListener("click", () => show(first + PAGE));
  show(0);
  return (row) => {
    search.value = outcome.value = "";
    show(rows.indexOf(row) - (rows.indexOf(row) % PAGE));
  };
}

document.addEventListener("DOMContentLoaded", () => {
  const turnTo = byId("commands") && setUpCommands();
  if (byId("scroller")) setUpTimeline();

  function reveal(hash) {
    const target = byId(hash.slice(1));
    if (target?.matches("details")) target.open = true;
    if (target?.matches("tr")) turnTo(target);
    target?.scrollIntoView();
  }
  document.addEventListener("click", (event) => event.target.hash && reveal(event.target.hash));
  reveal(location.hash);
});
