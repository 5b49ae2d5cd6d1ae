"use strict";
const $ = (id) => document.getElementById(id);
const { sets, texts } = JSON.parse($("data").textContent);
const PAGE = 200;
let set, shown;

// Children are appended as nodes or as text, never as markup.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function table({ columns, cells, numeric = [] }, sortable = true) {
  const style = (i) => ({ className: numeric[i] ? "number" : "" });
  const rows = cells.map((row) => make("tr", {}, ...row.map((cell, i) => make("td", style(i), cell))));
  const body = make("tbody", {}, ...rows);
  const heads = columns.map((name) => name.replaceAll("_", " ")).map((name, i) =>
    make("th", style(i), sortable ? make("button", { onclick: () => sort(i) }, name) : name));

  function sort(i) {
    const was = heads[i].getAttribute("aria-sort");
    const down = was ? was === "ascending" : numeric[i];
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[i].setAttribute("aria-sort", down ? "descending" : "ascending");
    const value = (row) => row.cells[i].textContent;
    const lacks = (row) => (numeric[i] ? isNaN(parseFloat(value(row))) : !value(row));
    const order = (a, b) => (numeric[i] ? value(a) - value(b) : value(a).localeCompare(value(b)));
    body.append(...rows.sort((a, b) => lacks(a) - lacks(b) || order(a, b) * (down ? -1 : 1)));
  }
  return make("table", {}, make("thead", {}, make("tr", {}, ...heads)), body);
}

const withNotes = (data) => [
  make("div", { className: "scroll" }, table(data)),
  ...data.notes.map((note) => make("p", { className: "note" }, note)),
];

function offer(id, names, blank) {
  const options = names.map((name) => new Option(name, name));
  $(id).replaceChildren(...(blank ? [new Option(blank, "")] : []), ...options);
}

function showSet() {
  set = sets[$("set").selectedIndex];
  const [leaderboard, ...others] = set.tables;
  $("leaderboard").replaceChildren(make("h2", {}, leaderboard.title), ...withNotes(leaderboard));
  $("tables").replaceChildren(...others.map((data) =>
    make("details", {}, make("summary", {}, data.title), ...withNotes(data))));
  $("figures").replaceChildren(...set.figures.map(([name, png]) =>
    make("img", { alt: name, src: "data:image/png;base64," + png })));
  const used = (key) => [...new Set(set.runs.flatMap((run) => run[key]))].map((n) => texts[n]).filter(Boolean).sort();
  const names = set.runs.map((run) => run.name);
  offer("run", names);
  offer("rival", names, "no run");
  offer("gold", [...new Set(set.pairs.map((pair) => pair[3]))].sort(), "any");
  offer("label", used("labels"), "any");
  offer("status", used("statuses"), "any");
  filter();
}

const chosenRuns = () => [set.runs[$("run").selectedIndex], set.runs[$("rival").selectedIndex - 1]];

function filter() {
  shown = PAGE;
  $("detail").replaceChildren(make("p", { className: "note" }, "Choose a pair to see its passage, prompts and replies."));
  listPairs();
}

function listPairs() {
  const [run, rival] = chosenRuns();
  const fits = (id, value) => !$(id).value || $(id).value === value;
  const found = [...set.pairs.keys()].filter((i) => {
    const gold = set.pairs[i][3], label = texts[run.labels[i]];
    return fits("gold", gold) && fits("label", label) && fits("status", texts[run.statuses[i]])
      && !($("wrong").checked && label === gold) && !(rival && rival.labels[i] === run.labels[i]);
  });
  const cells = found.slice(0, shown).map((i) =>
    [...set.pairs[i], texts[run.labels[i]], rival ? texts[rival.labels[i]] : texts[run.statuses[i]]]);
  const columns = ["document", "event 1", "event 2", "gold", "label", rival ? "other run" : "status"];
  const list = table({ columns, cells }, false);
  [...list.tBodies[0].rows].forEach((row, n) => {
    row.tabIndex = 0;
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    row.onclick = () => {
      list.querySelector(".chosen")?.classList.remove("chosen");
      row.classList.add("chosen");
      showPair(found[n]);
    };
  });
  $("pairs").replaceChildren(list);
  $("count").textContent = found.length + " of " + set.pairs.length + " pairs";
  $("more").hidden = found.length <= shown;
}

// Offsets count code points, as Python does.
function pieces([passage, events]) {
  const points = [...texts[passage]];
  const cuts = [0, ...[...events].sort((a, b) => a[0] - b[0]).flat(), points.length];
  return cuts.slice(1).map((end, i) => points.slice(cuts[i], end).join(""));
}

function showPair(i) {
  const runs = chosenRuns().filter(Boolean);
  const known = [...runs, ...set.runs].map((run) => run.details[i]).find(Boolean);
  const nodes = [];
  if (known) {
    const secondSlot = known[1][0][0] < known[1][1][0] ? 3 : 1;
    nodes.push(make("p", { id: "passage" }, ...pieces(known).map((piece, slot) =>
      slot % 2 ? make("mark", { className: slot === secondSlot ? "second" : "" }, piece) : piece)));
  } else {
    nodes.push(make("p", { className: "note" }, "This folder has no details for this pair. Running the experiment writes them."));
  }
  for (const run of runs) {
    const detail = run.details[i];
    const confidence = run.confidences[i] ? ", confidence " + run.confidences[i] : "";
    nodes.push(make("h3", {}, `${run.name}: ${texts[run.labels[i]]}${confidence} (gold ${set.pairs[i][3]})`));
    if (!detail) continue;
    const parts = pieces(detail);
    const filled = (n) => texts[n].replace(/[\ufdd0-\ufdd4]/g, (slot) => parts[slot.charCodeAt(0) - 0xfdd0]);
    nodes.push(make("p", {}, "Rule: " + texts[detail[2]]));
    let previous;
    for (const [question, messages, reply, answer, probability] of detail[3]) {
      if (String(messages) !== previous) {
        nodes.push(...messages.map(([role, text]) => make("pre", { className: "prompt", title: texts[role] }, filled(text))));
      }
      previous = String(messages);
      if (reply !== null) nodes.push(make("pre", { className: "reply" }, texts[reply]));
      nodes.push(make("p", { className: "note" }, `${texts[question]}: ${texts[answer]}` + (probability ? ` (${probability})` : "")));
    }
  }
  $("detail").replaceChildren(...nodes);
}

offer("set", sets.map((each) => each.name));
$("set-choice").hidden = sets.length < 2;
$("set").onchange = showSet;
$("filters").onchange = filter;
$("more").onclick = () => { shown += 5 * PAGE; listPairs(); };
showSet();
