// Formats, dates and the pieces that views are made of. Data only ever becomes text nodes, never markup.

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "line", "circle", "text"]);

function h(tag, { color, tip, style, onclick, ...attributes } = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  if (color) node.style.setProperty("--c", `var(--${color})`);
  Object.assign(node.style, style);
  Object.assign(node, { tip, onclick });
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

const sum = (rows, key) => rows.reduce((total, row) => total + (row[key] ?? 0), 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const sequence = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const totals = (rows, key, value) =>
  [...Map.groupBy(rows, (row) => row[key])]
    .map(([name, members]) => ({ name, value: sum(members, value), members }))
    .sort((a, b) => b.value - a.value || (a.name < b.name ? -1 : 1));

const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
const percent = (part, all) => (all ? `${((100 * part) / all).toFixed(1)}%` : "–");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(seconds, decimals = 1) {
  if (seconds < 1) return `${whole(seconds * 1000)} ms`;
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, length]) => seconds >= 1.5 * length) ?? ["s", 1];
  return `${compact(Number((seconds / length).toFixed(decimals)))} ${unit}`;
}

// A day is a count of days since 1970, so no time zone can move it.
const DAY = 86400000;
const dateOf = (day) => new Date(day * DAY);
const iso = (day) => dateOf(day).toISOString().slice(0, 10);
const dates = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options }).format;
  return (day) => format(dateOf(day));
};
const shortDate = dates({ day: "numeric", month: "short" });
const longDate = dates({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const monthOf = dates({ month: "short", year: "numeric" });
const weekday = (day) => (dateOf(day).getUTCDay() + 6) % 7;
const within = (rows, { first, last }) => rows.filter((row) => row.day >= first && row.day <= last);

/** The range cut into days or, if more than `limit` would result, weeks, months or years. */
function periods({ first, last }, limit) {
  const length = last - first + 1;
  const [grain, , starts] = [
    ["day", 1, () => true],
    ["week", 7, (day) => weekday(day) === 0],
    ["month", 30, (day) => dateOf(day).getUTCDate() === 1],
    ["year", Infinity, (day) => iso(day).endsWith("-01-01")],
  ].find(([, days]) => length / days <= limit);
  const list = [];
  const byDay = sequence(first, last).map((day) => {
    if (day === first || starts(day)) list.push({ first: day });
    return Object.assign(list.at(-1), { last: day });
  });
  for (const period of list) {
    period.tick = (length > 366 || grain === "month" ? monthOf : shortDate)(period.first);
    period.title = [...new Set([period.first, period.last])].map(longDate).join(" – ");
  }
  const split = (rows) => {
    const groups = Map.groupBy(rows, (row) => byDay[row.day - first]);
    return list.map((period) => groups.get(period) ?? []);
  };
  return { grain, list, split };
}

const dot = (color) => h("span", { class: "dot", color });
const blank = (...text) => h("div", { class: "blank" }, text);
const legend = (entries) => h("div", { class: "legend" }, entries.map(([color, name]) => h("span", {}, dot(color), name)));
const tiles = (...list) =>
  h("div", { class: "tiles" }, list.map(([name, value, note]) =>
    h("div", { class: "tile", "data-figure": name }, h("span", {}, name), h("b", {}, value), h("small", {}, note))));

/** `content` may be a function of the width, which is called once the card is on the page. */
function card(title, subtitle, span, content, csv) {
  const body = typeof content === "function" ? Object.assign(h("div", { class: "sized" }), { draw: content }) : content;
  const button = csv && h("button", { class: "csv", "aria-label": `Save ${title} as CSV`, onclick: () => save(title, csv) }, "CSV");
  return h("section", { class: `card ${span}`, "data-card": title }, h("h2", {}, title), h("p", {}, subtitle), button, body);
}

function save(title, rows) {
  // A spreadsheet would run text that starts like a formula.
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  const text = rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  h("a", { href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.csv` }).click();
}

/** Columns are [heading, class]. */
function table(columns, rows) {
  const line = (tag, cells) => h("tr", {}, cells.map((cell, index) => h(tag, { class: columns[index][1] }, cell)));
  return h("div", { class: "scroll" }, h("table", {}, line("th", columns.map(([name]) => name)), rows.map((row) => line("td", row))));
}

/** Items are {name, value}, and perhaps `atLeast`, a `note` and more `facts` for the tooltip. */
function bars(items, color, unit) {
  const top = most(items.map((item) => item.value));
  if (!(top > 0)) return blank("Nothing in this period.");
  return h("div", {}, items.map(({ name, value, atLeast, note, facts = [] }) => {
    const figure = `${atLeast ? "≥ " : ""}${whole(value)}`;
    return h("div", { class: "bar", color, tip: () => [name, [unit, figure], ...facts] },
      h("span", {}, name),
      h("b", {}, figure, note && h("small", {}, note)),
      h("div", {}, value > 0 && h("i", { style: { width: `${(100 * value) / top}%` } })));
  }));
}

/** One series over periods, as columns or a line. A null value is a period without data. */
function chart(width, list, values, { name, color, line, format = whole, axis = compact, height = 200, facts = () => [] }) {
  const top = most(values) || 1, unit = 10 ** Math.floor(Math.log10(top / 5));
  const step = Math.max(format === whole ? 1 : 0, [1, 2, 5, 10].find((factor) => factor * unit * 5 >= top) * unit);
  const levels = sequence(0, Math.ceil(top / step)).map((index) => index * step);
  const left = 10 + 6.5 * most(levels.map((level) => axis(level).length)), bottom = height - 22, band = (width - left) / list.length;
  const x = (index) => left + band * (index + 0.5), y = (value) => bottom - ((bottom - 8) * value) / levels.at(-1);
  const marks = [];
  values.forEach((value, index) => {
    if (value === null) return;
    if (!line) {
      const thick = Math.min(44, band * 0.72);
      marks.push(h("rect", { class: "mark", x: x(index) - thick / 2, width: thick, y: y(value), height: Math.max(0, bottom - y(value)), rx: Math.min(3, thick / 4) }));
    } else if ((values[index - 1] ?? null) === null) {
      const end = [...values, null].indexOf(null, index) - 1;
      const trace = `M${sequence(index, end).map((at) => `${x(at)},${y(values[at])}`).join("L")}`;
      marks.push(h("path", { class: "area", d: `${trace}V${bottom}H${x(index)}Z` }), h("path", { class: "trace", d: trace }),
        h("circle", { class: "mark", cx: x(end), cy: y(values[end]), r: 3 }));
    }
  });
  const ticked = list.map((period, index) => [period.tick, index]).filter(([tick]) => tick);
  const every = Math.ceil(ticked.length / Math.max(1, Math.floor((width - left) / 76)));
  return h("svg", { width, height, viewBox: `0 0 ${width} ${height}`, class: "chart", color, role: "img", "aria-label": `${name} over time` },
    levels.map((level) => [
      h("line", { class: "rule", x1: left, x2: width, y1: y(level), y2: y(level) }),
      h("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, axis(level))]),
    ticked.filter(([, index], order) => order % every === 0 && x(index) < width - 18)
      .map(([tick, index]) => h("text", { x: x(index), y: height - 4, "text-anchor": "middle" }, tick)),
    marks,
    list.map((period, index) => h("rect", {
      class: "band", x: left + band * index, width: band, y: 0, height: bottom,
      tip: () => [period.title, [name, values[index] === null ? "no data" : format(values[index])], ...facts(index)],
    })));
}

/** A card that charts `measure(rows, period)` for each period of the range. */
function trend(title, what, span, range, rows, measure, options) {
  const { grain, list, split } = periods(range, innerWidth < 560 ? 70 : 125), groups = split(rows);
  const values = groups.map((group, index) => (group.length ? measure(group, list[index]) : null));
  const facts = (index) => (groups[index].length && options.facts?.(groups[index])) || [];
  const draw = (width) => chart(width, list, values, { name: title, ...options, facts });
  const csv = [["from", "to", title], ...list.map((period, index) => [iso(period.first), iso(period.last), values[index]])];
  return card(title, `${what}, by ${grain}`, span, values.some((value) => value !== null) ? draw : blank("Nothing in this period."), csv);
}

/** The top ten of a ranking (see ranking.sql). A sum that may lack some days' counts says so. */
function ranking(title, subtitle, span, range, rows, color, unit) {
  const chosen = within(rows, range);
  const cutDays = new Set(chosen.filter((row) => row.name === null).map((row) => row.day));
  const items = totals(chosen.filter((row) => row.name !== null), "name", "value").slice(0, 10).map((item) => ({
    ...item,
    atLeast: !item.members[0].tracked && item.members.filter((row) => cutDays.has(row.day)).length < cutDays.size,
    note: percent(item.value, sum(chosen, "value")),
  }));
  const certain = range.preset || range.first === range.last || !cutDays.size;
  const note = !certain && h("p", { class: "note" },
    "For custom dates this is ranked from each day's leaders, so a steady runner-up may be absent. ≥ marks a lower bound.");
  const csv = [["name", unit, "exact"], ...items.map((item) => [item.name, item.value, !item.atLeast])];
  return card(title, subtitle, span, [bars(items, color, unit), note], csv);
}
