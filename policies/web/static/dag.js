// The DAG tab: its findings, and its graph with the selected finding's counterexample.

import { DAG_TAB, attachToAirflow, getDagPath, parameters } from "./airflow.js";
import { getJson } from "./api.js";
import {
  Panel,
  createElement,
  renderBadge,
  renderButton,
  renderEmptyState,
  renderPager,
  renderSection,
} from "./components.js";
import { loadFindings, renderFindingText } from "./findings.js";
import { renderGraph } from "./graph.js";

const PAGE_SIZE = 20;

const dag_id = parameters.get("dag_id");
const graphPanel = new Panel();
const findingPanel = new Panel();
let tasks;

/** Draw the graph for `finding`, or for none if it is undefined. */
async function showGraph(finding) {
  const states = new Map(Object.entries(finding?.counterexample ?? {}));
  const caption = `${states.size > 0 ? "Counterexample for" : "Task reported by"} ${finding?.rule}`;
  await graphPanel.load(
    async () => (tasks ??= await getJson("graph", { dag_id })),
    () => [finding && createElement("p", { class: "muted" }, caption), renderGraph(tasks, states, finding?.task_id)],
  );
  const subject = graphPanel.element.querySelector(".subject");
  if (subject) centerNode(subject);
}

/** Scroll the graph only: `scrollIntoView` would also scroll Airflow's page. */
function centerNode(node) {
  const viewport = node.closest(".graph");
  const [inner, outer] = [node, viewport].map((element) => element.getBoundingClientRect());
  viewport.scrollBy({
    left: inner.x - outer.x + (inner.width - outer.width) / 2,
    top: inner.y - outer.y + (inner.height - outer.height) / 2,
  });
}

function loadFindingPage(offset) {
  loadFindings(findingPanel, { dag_id, limit: PAGE_SIZE, offset }, ({ findings, total_count, pending_dag_count }) => {
    const selected = findings.find(isDrawable);
    showGraph(selected);
    return [
      findings.map((finding) => renderFinding(finding, finding === selected)),
      total_count === 0 && pending_dag_count === 0 && renderEmptyState("No findings in this DAG."),
      renderPager({ offset, limit: PAGE_SIZE, totalCount: total_count }, loadFindingPage),
    ];
  });
}

function isDrawable({ task_id, counterexample }) {
  return task_id !== null || Object.keys(counterexample).length > 0;
}

function renderFinding(finding, isSelected) {
  const selectFinding = ({ currentTarget }) => {
    for (const button of findingPanel.element.querySelectorAll("[aria-pressed]")) {
      button.ariaPressed = String(button === currentTarget);
    }
    showGraph(finding);
    scrollTo({ top: 0 });
  };
  return createElement(
    "div",
    { class: "card stack" },
    createElement(
      "div",
      { class: "row" },
      renderBadge(finding.level),
      createElement("h3", {}, finding.rule),
      createElement("span", { class: "muted" }, finding.task_id),
      isDrawable(finding) &&
        renderButton("Show on graph", selectFinding, { class: "push-right", "aria-pressed": String(isSelected) }),
    ),
    renderFindingText(finding),
  );
}

attachToAirflow(getDagPath({ dag_id }, DAG_TAB));
document.body.append(
  renderSection("graph", "Graph", graphPanel.element),
  renderSection("findings", "Lint findings", findingPanel.element),
);
showGraph();
loadFindingPage(0);
