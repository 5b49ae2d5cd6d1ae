"use strict";
const $ = (id) => document.getElementById(id);
const pageData = () => JSON.parse($("data").textContent);

// Children go in as nodes or as text, never as markup. A list of children may be of any length.
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) node.append(child);
  return node;
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
