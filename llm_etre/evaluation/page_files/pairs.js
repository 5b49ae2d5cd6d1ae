// The list of the pairs that pass the view's filters.
const PAGE = 100;
const labelOf = (run, pair) => texts[run.labels[pair.index]];
const statusOf = (run, pair) => texts[run.statuses[pair.index]];
const isRight = (run, pair) => labelOf(run, pair) === pair.gold;

const SHOWS = {
  "": { text: "all pairs", holds: () => true },
  errors: { text: "the run's errors", holds: ({ run }, pair) => !isRight(run, pair) },
  disagreements: { text: "where the two disagree", needsOther: true, holds: ({ run, other }, pair) => labelOf(run, pair) !== labelOf(other, pair) },
  wins: { text: "where only the run is right", needsOther: true, holds: ({ run, other }, pair) => isRight(run, pair) && !isRight(other, pair) },
  losses: { text: "where only the other is right", needsOther: true, holds: ({ run, other }, pair) => !isRight(run, pair) && isRight(other, pair) },
};

function filtered(view) {
  const fits = (wanted, value) => !wanted || wanted === value;
  const search = view.search.trim().toLowerCase();
  const mentions = (pair) => [pair.id, ...pair.words, texts[pair.passage?.[0]]].some((text) => text?.toLowerCase().includes(search));
  return view.set.pairs.filter((pair) => fits(view.gold, pair.gold) && fits(view.label, labelOf(view.run, pair))
    && fits(view.status, statusOf(view.run, pair)) && SHOWS[view.show].holds(view, pair) && (!search || mentions(pair)));
}

function agreement(view) {
  if (!view.other) return "";
  const count = (show) => view.set.pairs.filter((pair) => SHOWS[show].holds(view, pair)).length;
  const [all, wins, losses] = ["disagreements", "wins", "losses"].map(count);
  return `The two runs disagree on ${all} of ${view.set.pairs.length} pairs. Of these, ${view.run.name} gets ${wins} right, `
    + `${view.other.name} gets ${losses}, and neither ${all - wins - losses}.`;
}

function pairColumns({ set, run, other }) {
  const labels = (heading, { name }) => ({ heading, meaning: `The label that ${name} gave. ✓ marks the gold label, and ✗ any other.` });
  const statusMeanings = set.values.status.map((status) => `${status}: ${statuses[status] ?? ""}`);
  return [
    { heading: "pair", meaning: "The first event, the second event, and their document. A label reads “first LABEL second”." },
    { heading: "gold", meaning: "The label that the test set gives." },
    labels("run", run),
    other ? labels("other run", other) : { heading: "status", meaning: ["How the label came about.", ...statusMeanings].join(" ") },
  ];
}

const tick = (run, pair) => (isRight(run, pair) ? "✓" : "✗") + "\u00a0";
const judged = (run, pair) => make("span", { className: isRight(run, pair) ? "right" : "wrong" }, tick(run, pair), labelOf(run, pair));

function pairCells({ run, other }, pair, tag) {
  const name = make(tag, { className: "pair" }, pair.words.join(" / "), " ", make("small", {}, pair.id));
  return [name, pair.gold, judged(run, pair), other ? judged(other, pair) : statusOf(run, pair)];
}

function exportPairs({ run, other }, pairs) {
  const header = ["run", "label", "status", "confidence"];
  const answer = (own, pair) =>
    [own.name, labelOf(own, pair).replace(/^none$/, ""), statusOf(own, pair), own.confidences[pair.index]];
  exportCsv("pairs",
    ["doc_id", "event1_id", "event2_id", "event1", "event2", "gold", ...header, ...(other ? header.map((name) => `other_${name}`) : []), "passage"],
    pairs.map((pair) => [
      pair.document, ...pair.ids, ...pair.words, pair.gold, ...answer(run, pair), ...(other ? answer(other, pair) : []),
      pair.passage ? marked(pair.passage, (word, n) => `<e${n}>${word}</e${n}>`).join("") : "",
    ]));
}

const pairButtons = () => [...$("pairs").querySelectorAll("button")];

// The list is one stop for Tab, and the arrow keys move within it.
function makeTabStop(button) {
  for (const each of pairButtons()) each.tabIndex = each === button ? 0 : -1;
}

function moveInList(event) {
  const buttons = pairButtons(), at = buttons.indexOf(event.target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 10, PageUp: at - 10, Home: 0, End: Infinity }[event.key];
  if (at < 0 || to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  buttons[Math.max(0, Math.min(to, buttons.length - 1))].focus();
}

function drawList(view, pairs, page) {
  const columns = pairColumns(view), hadFocus = $("pairs").contains(document.activeElement);
  const rows = pairs.slice((page - 1) * PAGE, page * PAGE).map((pair) => {
    const cells = pairCells(view, pair, "button");
    Object.assign(cells[0], { pair, onfocus: () => makeTabStop(cells[0]) });
    return Object.assign(bodyRow(columns, cells), { onclick: () => choosePair(pair) });
  });
  const none = make("p", { className: "note" }, "No pair passes these filters.");
  $("pairs").replaceChildren(rows.length ? grid(columns.map((column) => headCell(column)), rows) : none);
  $("pairs").scrollTop = 0;
  $("pair-columns").replaceChildren(legend(columns));
  makeTabStop(pairButtons()[0]);
  if (hadFocus) pairButtons()[0]?.focus({ preventScroll: true });
}

// Scrolls the list, and never the page.
function markChosen(pair) {
  for (const button of pairButtons()) {
    const row = button.closest("tr"), list = $("pairs");
    row.classList.toggle("chosen", button.pair === pair);
    button.ariaCurrent = button.pair === pair ? "true" : null;
    if (button.pair !== pair) continue;
    makeTabStop(button);
    const top = row.offsetTop - list.querySelector("thead").offsetHeight;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
  }
}
