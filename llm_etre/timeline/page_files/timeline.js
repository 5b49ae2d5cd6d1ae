"use strict";
// Every text goes in through textContent or append, and so stays text.
const { pieces, events, relations, starts } = JSON.parse(document.getElementById("data").textContent);
const [bars, text, detail] = ["bars", "text", "detail"].map((id) => document.getElementById(id));

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const between = ([first, past]) => Array.from({ length: past - first }, (_, i) => first + i);
const eventAt = new Map(events.flatMap((event, number) => between(event.pieces).map((piece) => [piece, number])));
const dated = new Set(events.flatMap((event) => (event.date_pieces ? between(event.date_pieces) : [])));
const related = events.map(() => []);
for (const relation of relations) for (const number of relation.events) related[number].push(relation);

const shown = pieces.map((piece, place) => {
  const number = eventAt.get(place);
  if (number === undefined) return text.appendChild(make("span", dated.has(place) ? "date" : "", piece));
  const mark = text.appendChild(make("mark", events[number].factuality, piece));
  mark.onclick = () => choose(number);
  return mark;
});

const ranks = events.reduce((most, event) => Math.max(most, event.bar[1], event.bar[3]), 1);
function stretch(className, first, last) {
  const element = make("i", className);
  element.style.left = `${(100 * (first - 1)) / ranks}%`;
  element.style.width = `calc(${(100 * (last - first + 1)) / ranks}% - 2px)`;
  return element;
}

const when = (event) => event.date || (event.date_text ? `(${event.date_text})` : "");
const rows = events.map((event, number) => {
  const [rank, last, earliest, latest] = event.bar;
  const facts = [event.event_id, when(event), event.factuality === "happened" ? "" : event.factuality];
  const name = make("span", "", make("b", "", event.event), " ", make("span", "note", facts.filter(Boolean).join(" · ")));
  name.append(make("span", "phrase", event.phrase));
  const open = latest > earliest ? [stretch("open", earliest, latest)] : [];
  const row = make("button", "row", name, make("span", "track", ...open, stretch(`bar ${event.factuality}`, rank, last)));
  row.onclick = () => choose(number);
  return bars.appendChild(row);
});
if (!events.length) bars.append("No events were found.");

function describe(relation) {
  const [first, second] = relation.events.map((number) => events[number].event);
  const label = relation.label.toLowerCase().replaceAll("_", " ");
  const words = { before: "starts before", after: "starts after", equal: "starts with", vague: "has no known order with" };
  const facts = [
    relation.confidence === null ? "" : `confidence ${relation.confidence.toFixed(2)}`,
    relation.reason,
    relation.direct ? "" : "also follows from others",
  ];
  const quote = make("blockquote", "");
  relation.evidence.forEach((span, i) => {
    if (i) quote.append(" [...] ");
    for (const place of between(span)) {
      quote.append(relation.events.includes(eventAt.get(place)) ? make("b", "", pieces[place]) : pieces[place]);
    }
  });
  const said = (starts || label === "vague") && words[label] ? words[label] : label;
  const note = make("span", "note", facts.filter(Boolean).join(" · "));
  return make("li", "", make("b", "", first), ` ${said} `, make("b", "", second), " ", note, quote);
}

let lit = [];
function choose(number) {
  const event = events[number];
  for (const element of lit) element.classList.remove("chosen");
  lit = [rows[number], ...between(event.pieces).map((place) => shown[place])];
  for (const element of lit) element.classList.add("chosen");
  for (const element of lit) element.scrollIntoView({ block: "nearest" });

  const own = [...related[number]].sort((a, b) => b.direct - a.direct || b.confidence - a.confidence);
  const date = event.date_text ? `; dated by "${event.date_text}"${event.date ? ` as ${event.date}` : ""}` : "";
  const list = own.length ? make("ul", "", ...own.map(describe)) : make("p", "", "No relation is stated for it.");
  detail.replaceChildren(make("b", "", event.event), ` (${event.event_id}): ${event.factuality}${date}`, list);
}
