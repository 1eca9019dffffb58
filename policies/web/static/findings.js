// Load and render lint findings, for the overview and the DAG tab.

import { getJson } from "./api.js";
import { createElement, formatCount, renderAlert, renderMessage } from "./components.js";

/** Show a page of findings in `panel`. The server lints a batch of DAGs per request, so repeat until none is pending. */
export async function loadFindings(panel, query, render) {
  const renderPage = (page) => [renderCoverage(page), render(page)];
  const retry = () => loadFindings(panel, query, render);
  while ((await panel.load(() => getJson("findings", query), renderPage, retry))?.pending_dag_count > 0);
}

function renderCoverage({ pending_dag_count, errors, notes }) {
  return [
    pending_dag_count > 0 && renderAlert("info", `Checking ${formatCount(pending_dag_count, "more DAG")}…`),
    errors.map((error) => renderAlert("warning", renderMessage(error))),
    notes.map((note) => createElement("p", { class: "muted" }, renderMessage(note))),
  ];
}

export function renderFindingText({ message, fix }) {
  return [
    createElement("p", {}, renderMessage(message)),
    createElement("p", { class: "muted" }, createElement("strong", {}, "Fix: "), renderMessage(fix)),
  ];
}
