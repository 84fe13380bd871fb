// Text reaches the page only through `append`, which never reads it as markup.
function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const number = (value, digits = 0) =>
  value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const percent = (share) => (share == null ? "–" : `${number(100 * share, 1)}%`);
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function clock(ms, digits = 1) {
  const unit = 10 ** (3 - digits);
  const time = Math.floor(ms / unit) * unit;
  return `${Math.floor(time / 60000)}:${((time % 60000) / 1000).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));

function table(header, rows, kind = "figures") {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el(`table.${kind}`, {}, el("thead", {}, line("th", header)), el("tbody", {}, rows.map((row) => line("td", row))));
}
