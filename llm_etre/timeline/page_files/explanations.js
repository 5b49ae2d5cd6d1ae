// Why an event has its date, its factuality and its place, and who decided: the dates, the model or the user.
function explainDate(event) {
  const { date, end_date, date_text } = event;
  const until = end_date ? `, until ${spellDate(end_date)}` : "";
  const stated = `${date ? spellDate(date) : "None"}${until}.`;
  if (isCorrected(event, "date")) return `${stated} You decided.`;
  const but = event.overruled ? ", but your order or a surer date contradicts that" : date ? "" : ", which did not settle the day of its start";
  if (date_text) return `${stated} The model tied it to the words “${date_text}”${but}.`;
  if (date && date === event.document.date) return `${stated} The model put it on the day on which the document was written.`;
  if (date || end_date) return `${stated} The model decided, though no words of the text name that time.`;
  return "None. The model found none that holds for it.";
}

function explainFactuality(event) {
  const label = `${FACTUALITY[event.factuality].replace(/^./, (letter) => letter.toUpperCase())}.`;
  if (isCorrected(event, "factuality")) return `${label} You decided.`;
  if (event.ahead && event.factuality === "planned") return `${label} Its date lies after the document was written.`;
  return `${label} The model decided.`;
}

// All that an inferred order or limit may rest on.
function grounds(own) {
  const hasDates = own.date || own.events.some((event) => event.date || event.end_date || event.date_text);
  const hasPins = own.relations.some((relation) => relation[3] === "pin");
  const parts = ["the model's other answers", hasDates && "the dates", hasPins && "the order that you set"];
  return new Intl.ListFormat("en-GB").format(parts.filter(Boolean));
}

function explainLimits(entry) {
  const basis = entry.mentions.length > 1 ? "its mentions' places among their documents' dates" : grounds(entry.lead.document);
  return `${spellLimits(entry.limits)}. That follows from ${basis}.`;
}

function explainRelation(event, [first, second, starts, source, percent, overruled, label]) {
  const isFirst = first === event.place;
  const pair = [first, second].map((place) => event.document.events[place]);
  const verbs = { before: "Starts before", after: "Starts after", equal: "Starts together with" };
  const own = isFirst ? starts : ({ before: "after", after: "before" }[starts] ?? starts);
  const yours = pair.some((each) => isCorrected(each, "date")) ? ", with your correction," : "";
  const reasons = {
    pin: "You decided.",
    dates: `Their dates${yours} decided.`,
    model: `The model decided${percent ? `, and was ${Math.min(percent, 99)}% sure` : ""}.`,
    inferred: starts ? `That follows from ${grounds(event.document)}.` : "No date and no answer of the model settles their order.",
  };
  const whole = label && `In full: “${pair[0].quote[1]}” ${label.toLowerCase().replaceAll("_", " ")} “${pair[1].quote[1]}”.`;
  return {
    verb: verbs[own] ?? "Is listed near",
    other: pair[isFirst ? 1 : 0],
    reason: [reasons[source], overruled && "The model's own answer for these two was overruled.", whole].filter(Boolean).join(" "),
  };
}

// What a draft may have outdated is left out.
function relationsOf(event) {
  const isOutdated = ({ entry: { drafts = {} } }) => drafts.date || drafts.order || drafts.remove || drafts.undone;
  return (isOutdated(event) ? [] : event.document.relations)
    .filter((relation) => relation[0] === event.place || relation[1] === event.place)
    .map((relation) => explainRelation(event, relation))
    .filter(({ other }) => !isOutdated(other))
    .sort((a, b) => a.other.place - b.other.place);
}
