// Unpacks the data, and keeps the page in step with the chosen tab and dates.

const byId = (id) => document.getElementById(id);
const packed = Uint8Array.from(atob(byId("data").textContent), (char) => char.charCodeAt(0));
const report = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

const VIEWS = { pipeline: pipelineView, ga4: ga4View, gharchive: githubView };
const rowsOf = (columns) =>
  (Object.values(columns)[0] ?? []).map((_, index) => Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][index]])));
const tabs = report.tabs.map((tab) => ({
  ...tab,
  data: { made: report.made, ...Object.fromEntries(Object.entries(tab.series).map(([name, columns]) => [name, rowsOf(columns)])) },
}));

let choice = { days: null }; // the last so many days, all of them, or {first, last}

function choose(next) {
  choice = next;
  render();
}

/** The choice as dates within the tab's data. Custom dates that miss it altogether show all of it. */
function rangeOf(tab) {
  const earliest = tab.first ?? 0, latest = tab.last ?? 0;
  const custom = "first" in choice && choice.first <= latest && choice.last >= earliest;
  const first = Math.max(earliest, custom ? choice.first : choice.days ? latest - choice.days + 1 : earliest);
  const last = custom ? Math.min(latest, choice.last) : latest;
  return { first, last, earliest, custom, preset: last === latest && (first === earliest || report.presets.includes(last - first + 1)) };
}

function render() {
  const tab = tabs.find(({ id }) => `#${id}` === location.hash) ?? tabs[0], range = rangeOf(tab);
  byId("tabs").replaceChildren(...tabs.map((other) => h("a", { href: `#${other.id}`, "aria-current": other === tab ? "page" : null }, other.title)));
  byId("filter").hidden = tab.first === null;
  [...byId("presets").children].forEach((button) => button.setAttribute("aria-pressed", !range.custom && button.days === (choice.days ?? null)));
  for (const [id, day] of [["from", range.first], ["to", range.last]]) {
    // Setting a field that is being typed in would throw away what was typed.
    if (byId(id) !== document.activeElement) Object.assign(byId(id), { min: iso(tab.first ?? 0), max: iso(tab.last ?? 0), value: iso(day) });
  }
  const parts = tab.problem
    ? [blank(h("h2", {}, "No figures yet"), tab.problem)]
    : VIEWS[tab.kind](tab.data, range, ({ first, last }) => choose({ first, last }));
  const scrolled = scrollY;
  byId("view").replaceChildren(...parts.filter(Boolean));
  for (const box of document.querySelectorAll(".sized")) box.append(...[box.draw(Math.max(200, box.clientWidth))].flat());
  scrollTo(0, scrolled);
  byId("tooltip").hidden = true;
  document.body.dataset.shown = tab.id;
}

function showTooltip({ target, clientX, clientY }) {
  const tooltip = byId("tooltip");
  while (target && !target.tip) target = target.parentElement;
  if ((tooltip.hidden = !target)) return;
  const [title, ...lines] = target.tip();
  tooltip.replaceChildren(h("b", {}, title), ...lines.map((line) => h("div", {}, line.map((part) => h("span", {}, part)))));
  const place = (at, length, room) => `${Math.max(4, at + 14 + length < room ? at + 14 : at - 14 - length)}px`;
  Object.assign(tooltip.style, { left: 0, top: 0 });
  Object.assign(tooltip.style, { left: place(clientX, tooltip.offsetWidth, innerWidth - 16), top: place(clientY, tooltip.offsetHeight, innerHeight) });
}

byId("about").append(h("span", {}, report.lake), h("time", {}, `${new Date(report.made * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`));
byId("presets").append(...[...report.presets, null].map((days) =>
  Object.assign(h("button", { onclick: () => choose({ days }) }, days ? `${days} days` : "All"), { days })));
byId("from").onchange = byId("to").onchange = () => {
  const [first, last] = ["from", "to"].map((id) => byId(id).valueAsNumber / DAY).sort((a, b) => a - b);
  if (byId("from").validity.valid && byId("to").validity.valid && first <= last) choose({ first, last });
};
byId("from").onblur = byId("to").onblur = ({ target }) => {
  const range = rangeOf(tabs.find(({ id }) => id === document.body.dataset.shown));
  target.value = iso(target.id === "from" ? range.first : range.last);
};
byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
};
let width = innerWidth; // a phone resizes the window whenever its address bar slides
addEventListener("resize", () => width !== (width = innerWidth) && render());
addEventListener("hashchange", render);
addEventListener("pointermove", showTooltip);
addEventListener("pointerdown", showTooltip);
addEventListener("scroll", () => (byId("tooltip").hidden = true));
render();
