// The Pipeline tab: what is in the lake, how it got there and what needs someone.

const STATES = ["failed", "warning", "missing", "stale", "restated", "fresh"]; // worst first
const worst = (cells) => STATES.find((state) => cells.some((cell) => cell[state]));
const partitionsIn = (cells) => STATES.reduce((total, state) => total + sum(cells, state), 0);
const overlapping = (rows, { first, last }) => rows.filter((row) => row.day === null || (row.day <= last && row.last >= first));

function pipelineView(data, range, zoom) {
  const cells = overlapping(data.cells, range), troubles = overlapping(data.troubles, range);
  const byTable = Map.groupBy(cells, (cell) => cell.table), raw = cells.filter((cell) => cell.table.startsWith("raw."));
  const graph = data.edges.length && card("Lineage", "What each table is made from", "", (width) => lineage(width, data.edges, byTable));
  if (!data.cells.some((cell) => cell.updated || cell.fresh || cell.rows || cell.failed)) {
    return [
      data.cells.length && banner(data.cells, cells),
      blank(h("h2", {}, "The lake is empty"), "Run ", h("code", {}, "lakehaul run"), " to fill it, then ", h("code", {}, "lakehaul report"), " again."),
      troubles.length && troubleCard(troubles),
      graph,
    ];
  }
  const isDated = data.cells.some((cell) => cell.day !== null);
  const age = (members) => {
    const updated = most(members.map((cell) => cell.updated ?? 0));
    return updated > 0 ? (data.made - updated < 90 ? "just now" : `${duration(data.made - updated, 0)} ago`) : "never";
  };
  const good = sum(cells, "fresh") + sum(cells, "restated"), loads = cells.filter((cell) => cell.to_load !== null);
  const unaccounted = sum(loads, "to_load") - sum(loads, "loaded") - sum(loads, "aside");
  const figure = (members, key, format) => (members.some((cell) => cell[key] !== null) ? format(sum(members, key)) : "");
  const summary = [...byTable].map(([name, members]) => [
    [dot(worst(members)), name], whole(partitionsIn(members)), figure(members, "rows", whole), figure(members, "to_load", whole),
    figure(members, "loaded", whole), whole(sum(members, "aside")).replace(/^0$/, ""), figure(members, "bytes", size),
    figure(members, "seconds", duration), age(members),
  ]);
  const keys = ["rows", "to_load", "loaded", "aside", "bytes", "seconds"];
  const headings = ["Partitions", "Rows", "To load", "Loaded", "Kept out", "Size", "Took", "Updated"];
  return [
    banner(data.cells, cells),
    tiles(
      ["Fresh partitions", `${whole(good)} / ${whole(partitionsIn(cells))}`, `in ${counted(byTable.size, "table")}`],
      ["Rows loaded", whole(sum(loads, "loaded")), `of ${whole(sum(loads, "to_load"))} to load`],
      ["Rows unaccounted for", whole(unaccounted), `${whole(sum(loads, "aside"))} kept out`],
      ["Stored", size(sum(cells, "bytes")), raw.length > 0 && `${size(sum(raw, "bytes"))} raw`],
      ["Last update", age(cells), "when this report was made"]),
    card("Partitions", isDated ? "The worst state in each period. Point at a cell for reasons, or click it to zoom in." : "The worst state in each table", "",
      (width) => calendar(width, byTable, troubles, range, zoom)),
    troubles.length && troubleCard(troubles),
    isDated && trend("Rows loaded", "Into raw tables", "half", range, loads, (group) => sum(group, "loaded"),
      { color: "accent", facts: (group) => [["To load", whole(sum(group, "to_load"))], ["Kept out", whole(sum(group, "aside"))]] }),
    isDated && trend("Time taken", "Each partition's latest load or build", "half", range, cells.filter((cell) => cell.seconds !== null),
      (group) => sum(group, "seconds"),
      { color: "third", format: duration, axis: (seconds) => `${compact(seconds)} s`, facts: (group) => [["Stored", size(sum(group, "bytes"))]] }),
    card("Tables", "Rows to load are counted at the source. Kept out means unreadable, suppressed, or a key repeated within a file.", "",
      table([["Table"], ...headings.map((name) => [name, "number"])], summary),
      [["table", ...keys], ...[...byTable].map(([name, members]) => [name, ...keys.map((key) => sum(members, key))])]),
    graph,
  ];
}

function banner(all, chosen) {
  const bad = STATES.slice(0, 4).filter((state) => sum(all, state));
  const words = bad.map((state) => `${counted(sum(all, state), "partition")} ${state === "warning" ? "with a warning" : state}`);
  const hidden = bad.some((state) => sum(chosen, state) < sum(all, state));
  return h("p", { class: "banner", color: bad[0] ?? "fresh" }, dot(bad[0] ?? "fresh"),
    h("b", {}, bad.length ? `${words.join(", ")}.` : "Everything is up to date."),
    hidden && " Some are outside the chosen dates.");
}

function calendar(width, byTable, troubles, range, zoom) {
  const { list, split } = periods(range, (innerWidth < 560 ? width : width - 230) / 6.5);
  const reasonsOf = Map.groupBy(troubles, (trouble) => trouble.table);
  const box = (name, members, title, period) => h("i", {
    color: worst(members),
    onclick: (event) => period && event.pointerType !== "touch" && zoom(period),
    tip: () => [
      `${name} · ${title}`,
      ...STATES.filter((state) => sum(members, state)).map((state) => [[dot(state), state], whole(sum(members, state))]),
      members.length ? ["rows", whole(sum(members, "rows"))] : ["no partition"],
      ...(reasonsOf.get(name) ?? []).filter((trouble) => members.some((cell) => cell.day === trouble.day)).slice(0, 4)
        .map((trouble) => [`${span([trouble])}: ${trouble.reason}`]),
    ],
  });
  const strips = [...byTable].map(([name, members]) => {
    const undated = members.filter((cell) => cell.day === null), dated = members.filter((cell) => cell.day !== null);
    // A month's or a year's partition shows in each of its days.
    const spread = dated.flatMap((cell) => sequence(cell.day, cell.last).map((day) => ({ day, cell })));
    const cells = split(spread).map((group, index) =>
      box(name, [...new Set(group.map(({ cell }) => cell))], list[index].title, list[index]));
    return [
      dated.length > 0 && [h("span", { tip: () => [name] }, name), h("div", { class: "strip" }, cells)],
      undated.length > 0 && [h("span", { tip: () => [name] }, name, dated.length > 0 && " (undated)"),
        h("div", { class: "strip" }, box(name, undated, "not by date"))],
    ].flat();
  });
  const every = Math.ceil(list.length / Math.max(2, Math.floor(width / 130)));
  const isDated = [...byTable.values()].some((members) => members.some((cell) => cell.day !== null));
  const ticks = isDated && list.map((period, index) => index % every === 0 &&
    h("span", { style: { flex: `${Math.min(every, list.length - index)}` } }, (list.length - index) * 2 > every && period.tick));
  return [
    h("div", { class: "strips calendar" }, strips, h("span"), h("div", { class: "ticks" }, ticks)),
    legend(STATES.toReversed().map((state) => [state, state])),
  ];
}

function span(troubles) {
  const count = sum(troubles, "count"), first = troubles[0].first || "all";
  return count === 1 ? first : `${first} to ${troubles.at(-1).final} (${whole(count)})`;
}

function troubleCard(troubles) {
  const rows = [...Map.groupBy(troubles, ({ table, state, reason }) => [table, state, reason].join("\0")).values()]
    .sort((a, b) => STATES.indexOf(a[0].state) - STATES.indexOf(b[0].state))
    .map((group) => [group[0].state, group[0].table, span(group), group[0].reason]);
  const shown = rows.slice(0, 20).map(([state, ...rest]) => [[dot(state), state], ...rest]);
  return card("Not fresh", rows.length > 20 ? `The worst 20 of ${whole(rows.length)}; the CSV has all` : "What is behind, and why", "troubles",
    table([["State"], ["Table"], ["Partitions"], ["Why", "prose"]], shown), [["state", "table", "partitions", "why"], ...rows]);
}

/** Left to right, each node one column past its furthest input, and level with its inputs where there is room. */
function lineage(width, edges, byTable) {
  const inputs = Map.groupBy(edges, (edge) => edge.to), nodes = new Map(), ROW = 38, GAP = 44;
  const place = (name) => {
    if (!nodes.has(name)) {
      const node = { name, column: 0, above: [] };
      nodes.set(name, node);
      node.above = (inputs.get(name) ?? []).map((edge) => place(edge.from));
      node.column = most([-1, ...node.above.map((input) => input.column)]) + 1;
    }
    return nodes.get(name);
  };
  edges.forEach((edge) => place(edge.to));
  const columns = [...Map.groupBy(nodes.values(), (node) => node.column)].sort(([a], [b]) => a - b).map(([, members]) => members);
  const label = ({ name }) => (name.length > 36 ? `…${name.slice(-35)}` : name);
  const widths = columns.map((members) => 34 + 6.3 * most(members.map((node) => label(node).length)));
  const used = widths.reduce((a, b) => a + b), gap = Math.max(GAP, Math.min(140, (width - used - 2) / (columns.length - 1)));
  // Each chain that shares no table with another gets a band of rows to itself.
  const chainOf = (node) => (node.chain ? chainOf(node.chain) : node);
  for (const node of nodes.values()) {
    for (const input of node.above) if (chainOf(input) !== chainOf(node)) chainOf(input).chain = chainOf(node);
  }
  let floor = 0;
  for (const chain of Map.groupBy(nodes.values(), chainOf).values()) {
    let x = 1;
    columns.forEach((_, index) => {
      const wish = (node) => (node.above.length ? sum(node.above, "row") / node.above.length : floor);
      let free = floor;
      for (const node of chain.filter((node) => node.column === index).sort((a, b) => wish(a) - wish(b))) {
        // An edge that skips this column passes along its input's row, so that row is left clear.
        const passed = (row) => chain.some((later) => later.column > index && later.above.some((input) => input.column < index && input.row === row));
        let row = Math.max(free, Math.floor(wish(node)));
        while (passed(row)) row++;
        Object.assign(node, { x, width: widths[index], row, y: row * ROW + 15 });
        free = row + 1;
      }
      x += widths[index] + gap;
    });
    floor = most(chain.map((node) => node.row)) + 1;
  }
  const lines = edges.map(({ from, to }) => {
    const a = nodes.get(from), b = nodes.get(to), bend = b.x - gap / 2;
    return h("path", { class: "edge", d: `M${a.x + a.width},${a.y}H${b.x - gap}C${bend},${a.y} ${bend},${b.y} ${b.x},${b.y}` });
  });
  const boxes = [...nodes.values()].map((node) => {
    const state = worst(byTable.get(node.name) ?? []);
    const light = (on) => () => edges.forEach(({ from, to }, index) => lines[index].classList.toggle("lit", on && [from, to].includes(node.name)));
    const box = h("g", { class: "node", color: state ?? "quiet", tip: () => [node.name, ...(state ? [["state", state]] : [])] },
      h("rect", { x: node.x, y: node.y - 14, width: node.width, height: 28, rx: 7 }),
      h("circle", { class: "mark", cx: node.x + 13, cy: node.y, r: state ? 4 : 2 }),
      h("text", { x: node.x + 24, y: node.y + 4 }, label(node)));
    return Object.assign(box, { onpointerenter: light(true), onpointerleave: light(false) });
  });
  return h("div", { class: "scroll" }, h("svg", { width: used + gap * (columns.length - 1) + 2, height: floor * ROW - 6 }, lines, boxes));
}
