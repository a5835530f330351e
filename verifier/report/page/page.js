
// The rule list and the selected rule. User text is inserted only as text nodes.
const getById = (id) => document.getElementById(id);
const { rules, sources } = JSON.parse(getById("data").textContent);
const files = [...new Set(rules.map((rule) => rule.file))];
const problemElements = document.querySelectorAll("[data-problem]");
const ROW_HEIGHT = 30; // pixels, as in the style sheet
const VERDICT_ICONS = { proved: "✓", refuted: "✕", invalid: "✕" };
const TRAIT_FILTERS = {
  "": () => true,
  all: (rule) => rule.allWidths,
  listed: (rule) => rule.verdict === "proved" && !rule.allWidths,
  frozen: (rule) => rule.frozen,
  flagged: (rule) => rule.problems,
  new: (rule) => rule.change === "new",
  changed: (rule) => rule.change === "changed",
};
const SORT_KEYS = {
  failures: (rule) => (rule.verdict !== "proved" ? 0 : rule.problems ? 1 : 2),
  input: () => 0,
  time: (rule) => -(rule.seconds ?? 0),
};
let visibleRules = [], selectedRule;

function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const createBadge = (kind) => createElement(`span.badge.${kind}`, kind);
const createSection = (title, ...children) => [createElement("h3", title), ...children];

// Creates only the visible rows, so the cost is independent of the number of rules.
function drawRows() {
  const list = getById("list"), firstIndex = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 20);
  const focusedHash = getById("rows").contains(document.activeElement) && document.activeElement.hash;
  const rows = visibleRules.slice(firstIndex, firstIndex + list.clientHeight / ROW_HEIGHT + 41).map((rule, offset) => {
    const status = rule.verdict !== "proved" ? rule.verdict : rule.problemKind ?? rule.change;
    const row = createElement(
      "a.row",
      createElement(`span.mark.${rule.verdict}`, VERDICT_ICONS[rule.verdict] ?? "!"),
      createElement("span.label", rule.name),
      status && createBadge(status),
    );
    Object.assign(row, { href: `#rule-${rule.index}`, title: `${rule.verdict}: ${rule.name}` });
    row.style.top = `${(firstIndex + offset) * ROW_HEIGHT}px`;
    if (rule === selectedRule) row.setAttribute("aria-current", "true");
    return row;
  });
  getById("rows").replaceChildren(...rows);
  rows.find((row) => row.hash === focusedHash)?.focus({ preventScroll: true });
}

function applyFilters() {
  const words = getById("search").value.toLowerCase().split(/\s+/);
  const verdicts = new FormData(getById("filters")).getAll("verdict");
  const file = files[getById("file").value], trait = getById("trait").value;
  const getRank = SORT_KEYS[getById("order").value];
  const hasTrait = TRAIT_FILTERS[trait] ?? ((rule) => rule.method?.split("+").includes(trait));
  visibleRules = rules
    .filter((rule) => (!verdicts.length || verdicts.includes(rule.verdict)) && (!file || rule.file === file))
    .filter((rule) => hasTrait(rule) && words.every((word) => rule.searchText.includes(word)))
    .sort((a, b) => getRank(a) - getRank(b));
  getById("count").value = `${visibleRules.length.toLocaleString("en")} of ${rules.length.toLocaleString("en")} shown`;
  getById("rows").style.height = `${visibleRules.length * ROW_HEIGHT}px`;
  getById("list").scrollTop = 0;
  drawRows();
}

function highlightSource(text, firstLine) {
  const kinds = [[/^;/, "comment"], [/^%/, "input"], [/^[-\dC]/, "constant"], [/./, "keyword"]];
  const classifyToken = (token) => kinds.find(([pattern]) => pattern.test(token))[1];
  const lines = text.split("\n").map((line, offset) => {
    const parts = line.split(/(;.*|%[\w.]+|\b(?:Name:[^;]*|Pre:|For:)|=>|\bC(?:\d*|_\w+)\b|-?\b\d\w*)/);
    const tokens = parts.map((part, i) => (i % 2 ? createElement(`span.${classifyToken(part)}`, part) : part));
    return createElement("span", firstLine && createElement("span.number", `${firstLine + offset}`), tokens, "\n");
  });
  return createElement("pre.source", lines);
}

function renderCounterexample({ summary, rows, scope, llvm }, suggestedFix) {
  const body = rows.map(([side, name, definition, value], i) => {
    const startsSide = side !== rows[i - 1]?.[0];
    const cells = [createElement("td", definition ? `${name} = ${definition}` : name), createElement("td", value)];
    return createElement(startsSide ? "tr.first" : "tr", createElement("th", startsSide && side), cells);
  });
  return createElement(
    "div.problem.refuted",
    createElement("b", summary),
    createElement("div.scroll", createElement("table", body)),
    scope && createElement("p.muted", scope),
    createElement("p", suggestedFix),
    llvm &&
      createElement("details", createElement("summary", "As LLVM IR, for alive-tv and lli"), highlightSource(llvm.trimEnd())),
  );
}

function renderGraphs(rule) {
  const createFigure = (caption, graph) =>
    createElement("figure", createElement("figcaption", caption), drawGraph(graph, caption));
  const [sourceGraph, targetGraph] = rule.graphs, kinds = new Set(rule.graphs.flat().map(([kind]) => kind));
  const legend = ["input", "constant", "removed", "kept", "added"].filter((kind) => kinds.has(kind));
  return [
    createElement(
      "div.graphs",
      createFigure("Before", sourceGraph),
      createElement("span.arrow", "→"),
      createFigure("After", targetGraph),
    ),
    createElement("div.legend", legend.map((kind) => createBadge(kind))),
    ...(rule.preconditions ?? []).map((precondition) =>
      createElement("div.precondition", createElement("span.muted", "when "), createElement("code", precondition))),
  ];
}

function renderWidths(rule) {
  if (rule.allWidths) return `every admissible width, from i${rule.minimumWidth} up, with no upper bound`;
  if (rule.formats) return `only ${rule.widthNote}`;
  if (rule.widthKind === "fixed") return `a single typing, ${rule.widthNote}`;
  if (!rule.widths) return null;
  const ranges = rule.widths.split(",").map((range) => range.split("-").map(Number));
  const cells = Array.from({ length: 128 }, (_, i) => {
    const isProved = ranges.some(([low, high = low]) => low <= i + 1 && i + 1 <= high);
    return Object.assign(createElement(isProved ? "i.proved" : "i"), { title: `i${i + 1}` });
  });
  const label = rule.verdict !== "proved" ? `so far ${rule.widths}`
    : rule.widthKind === "listed" ? `only ${rule.widths}` : `every width at which the rule fires: ${rule.widthNote}`;
  return [label, createElement("div.widths", cells)];
}

function renderProof(rule) {
  const seconds = rule.seconds ?? 0;
  const properties = {
    Widths: renderWidths(rule),
    Method: rule.method?.replaceAll("+", " + "),
    Time: rule.cached ? "none: the proof was cached"
      : seconds < 1 ? `${(1000 * seconds).toFixed(1)} ms` : `${seconds.toFixed(2)} s`,
    Freezes: rule.frozen && [createElement("code", rule.frozen.join(" ")), ", unless it cannot be undef"],
    "Needs one use of": rule.exclusive && createElement("code", rule.exclusive.join(" ")),
    Relation: rule.relation,
    Stage: rule.stages?.join(", "),
    CPUs: rule.cpus,
  };
  const entries = Object.entries(properties).filter(([, value]) => value);
  return createElement("dl", entries.flatMap(([name, value]) => [createElement("dt", name), createElement("dd", value)]));
}

function renderRule(rule) {
  return [
    createElement("h2.name", rule.name, createBadge(rule.verdict), rule.change && createBadge(rule.change)),
    createElement("div.muted", rule.file, rule.line && `:${rule.line}`),
    rule.counterexample && renderCounterexample(rule.counterexample, rule.suggestedFix),
    rule.message && createElement(
      `div.problem.${rule.verdict}`,
      createElement("pre", rule.message),
      rule.suggestedFix && createElement("p", rule.suggestedFix),
    ),
    (rule.problems ?? []).map((index) => Object.assign(problemElements[index].cloneNode(true), { open: true })),
    rule.graphs && createSection("Rewrite", ...renderGraphs(rule)),
    "source" in rule && createSection("Proof", renderProof(rule)),
    "source" in rule && createSection("Source", highlightSource(sources[rule.source].trimEnd(), rule.firstLine)),
    rule.general && createSection("As a rule", highlightSource(rule.general.trimEnd())),
  ].flat().filter(Boolean);
}

function showSelectedRule() {
  selectedRule = rules[/^#rule-(\d+)$/.exec(location.hash)?.[1]];
  getById("overview").hidden = Boolean(selectedRule);
  getById("rule").hidden = !selectedRule;
  getById("rule").replaceChildren(...(selectedRule ? renderRule(selectedRule) : []));
  const list = getById("list"), top = visibleRules.indexOf(selectedRule) * ROW_HEIGHT;
  if (top >= 0) list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  document.querySelector("main").scrollTop = 0;
  scrollTo(0, 0);
  drawRows();
}

function moveSelection(offset) {
  const next = visibleRules[visibleRules.indexOf(selectedRule) + offset];
  if (next) location.replace(`#rule-${next.index}`);
}

function handleKeyDown(event) {
  const isTyping = event.target.matches("#search, select"), isInList = Boolean(event.target.closest("#search, #list"));
  const action = {
    "/": !isTyping && (() => getById("search").focus()),
    j: !isTyping && (() => moveSelection(1)),
    k: !isTyping && (() => moveSelection(-1)),
    ArrowDown: isInList && (() => moveSelection(1)),
    ArrowUp: isInList && (() => moveSelection(-1)),
    Escape: !isTyping && (() => (location.hash = "")),
  }[event.key];
  if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
}

rules.forEach((rule, index) => {
  rule.index = index;
  rule.problemKind = rule.problems && problemElements[rule.problems[0]].querySelector(".badge").textContent;
  rule.searchText = [rule.name, rule.file, sources[rule.source]].join("\n").toLowerCase();
});
getById("filters").addEventListener("input", applyFilters);
getById("filters").addEventListener("submit", (event) => {
  event.preventDefault();
  if (visibleRules.length) location.hash = `#rule-${visibleRules[0].index}`;
});
getById("list").addEventListener("scroll", drawRows);
addEventListener("resize", drawRows);
addEventListener("hashchange", showSelectedRule);
addEventListener("keydown", handleKeyDown);
applyFilters();
showSelectedRule();
