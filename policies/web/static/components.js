// Build the elements that the pages share. Strings always become text nodes, never markup.

import { getAirflowUrl, navigate } from "./airflow.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export function createElement(tag, attributes, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

/** Set attributes, add functions as event listeners, and append children. Ignore `false` and `null` in both. */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  setChildren(element, children);
  return element;
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
}

function isPresent(value) {
  return value != null && value !== false;
}

export function renderLink(path, ...children) {
  return createElement("a", { href: getAirflowUrl(path), click: navigate }, children);
}

export function renderButton(label, click, attributes = {}) {
  return createElement("button", { type: "button", click, ...attributes }, label);
}

/** Render a task state, a run state or a lint level in Airflow's colour for it. */
export function renderBadge(state, label = formatState(state)) {
  return createElement("span", { class: "badge", "data-state": state ?? "none" }, label);
}

/** Render a message, with its `backtick` spans as code. */
export function renderMessage(message) {
  return message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? createElement("code", {}, part) : part));
}

export function renderAlert(level, ...children) {
  const role = level === "error" ? "alert" : "status";
  return createElement("div", { class: "alert", role, "data-state": level }, children);
}

export function renderEmptyState(message) {
  return createElement("p", { class: "placeholder" }, message);
}

export function renderSection(id, title, ...children) {
  const heading = createElement("h2", { id: `${id}-heading` }, title);
  return createElement("section", { id, "aria-labelledby": heading.id }, heading, children);
}

export function renderTable(headers, rows) {
  const renderRow = (tag, cells) => createElement("tr", {}, cells.map((cell) => createElement(tag, {}, cell)));
  return createElement(
    "table",
    {},
    createElement("thead", {}, renderRow("th", headers)),
    createElement("tbody", {}, rows.map((cells) => renderRow("td", cells))),
  );
}

export function renderPager({ offset, limit, totalCount }, loadPage) {
  if (offset === 0 && totalCount <= limit) return null;
  const renderStep = (label, target, isEnabled) =>
    renderButton(label, () => isEnabled && loadPage(target), { "aria-disabled": !isEnabled && "true", name: label });
  return createElement(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    renderStep("Previous", Math.max(0, offset - limit), offset > 0),
    `${Math.min(offset + 1, totalCount)}–${Math.min(offset + limit, totalCount)} of ${totalCount}`,
    renderStep("Next", offset + limit, offset + limit < totalCount),
  );
}

/** Show the result of a request, with its loading and error states. */
export class Panel {
  element = createElement("div", { class: "panel", tabindex: -1 });
  #requestCount = 0;

  /** Show `render(await request())`. Resolve to the response, or to undefined if it failed or was superseded. */
  async load(request, render, retry = () => this.load(request, render)) {
    const requestNumber = ++this.#requestCount;
    this.element.ariaBusy = "true";
    if (!this.element.hasChildNodes()) {
      this.element.append(createElement("p", { class: "placeholder loading", role: "status" }, "Loading…"));
    }
    try {
      const response = await request();
      if (requestNumber !== this.#requestCount) return;
      this.#show(render(response));
      return response;
    } catch (error) {
      if (requestNumber !== this.#requestCount) return;
      this.#show(renderAlert("error", error.message, renderButton("Retry", retry)));
    }
  }

  #show(content) {
    const focused = this.element.contains(document.activeElement) ? document.activeElement : null;
    setChildren(this.element, content);
    this.element.ariaBusy = "false";
    // Replacing the focused element would send a keyboard user back to the start of the page.
    if (focused) {
      const replacement = focused.name && this.element.querySelector(`[name="${CSS.escape(focused.name)}"]`);
      (replacement || this.element).focus();
    }
  }
}

export function formatState(state) {
  return state?.replaceAll("_", " ") ?? "no status";
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatAge(seconds) {
  const [unit, length] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, length]) => seconds >= length) ?? ["s", 1];
  return `${Math.floor(seconds / length)}${unit}`;
}
