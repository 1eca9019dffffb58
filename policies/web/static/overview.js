// The overview: the deployment's status, root causes and lint findings.

import { DAG_TAB, TASK_TAB, attachToAirflow, getDagPath } from "./airflow.js";
import { getJson } from "./api.js";
import {
  Panel,
  createElement,
  formatAge,
  formatCount,
  renderAlert,
  renderBadge,
  renderButton,
  renderEmptyState,
  renderLink,
  renderMessage,
  renderPager,
  renderSection,
  renderTable,
  setChildren,
} from "./components.js";
import { loadFindings, renderFindingText } from "./findings.js";
import { getInstancePath, renderInstance, renderInstanceList } from "./instances.js";

const PAGE_SIZE = 10;

const statusPanel = new Panel();
const rootCausePanel = new Panel();
const findingPanel = new Panel();

const ruleSelect = createElement("select", { name: "rule", "aria-label": "Rule" }, new Option("All rules", ""));
const filters = createElement(
  "form",
  {
    class: "row",
    role: "search",
    input: () => loadFindingPage(0),
    submit: (event) => event.preventDefault(),
  },
  createElement("input", { type: "search", name: "dag_id_pattern", placeholder: "Search DAGs", "aria-label": "DAG" }),
  ruleSelect,
  createElement(
    "select",
    { name: "level", "aria-label": "Level" },
    new Option("All levels", ""),
    new Option("Error", "error"),
    new Option("Warning", "warning"),
  ),
);

function renderStatus({ scheduler_checks_active, scheduler_message, configuration_errors }) {
  return [
    renderAlert(scheduler_checks_active ? "success" : "warning", renderMessage(scheduler_message)),
    configuration_errors.map((error) =>
      renderAlert("error", createElement("strong", {}, "Configuration error: "), renderMessage(error)),
    ),
  ];
}

function loadRootCausePage(offset) {
  rootCausePanel.load(
    () => getJson("root-causes", { limit: PAGE_SIZE, offset }),
    ({ root_causes, total_count, errors }) => [
      errors.map((error) => renderAlert("warning", renderMessage(error))),
      total_count === 0
        ? renderEmptyState("No task instance is blocked.")
        : renderTable(["Root cause", "Age", "Blocked", "Action"], root_causes.map(renderRootCauseCells)),
      renderPager({ offset, limit: PAGE_SIZE, totalCount: total_count }, loadRootCausePage),
    ],
  );
}

function renderRootCauseCells(rootCause) {
  const { instance, message, age_seconds, blocked, blocked_count, blocked_run_count, remedies } = rootCause;
  const counts = `${formatCount(blocked_count, "task instance")} in ${formatCount(blocked_run_count, "run")}`;
  const waiting = blocked.find((each) => each.task_id !== null);
  const hasActions = remedies.some((remedy) => remedy.actions.length > 0);
  return [
    [renderInstance(instance, { tab: TASK_TAB }), createElement("p", {}, renderMessage(message))],
    createElement("time", { datetime: rootCause.since, title: rootCause.since }, formatAge(age_seconds)),
    createElement(
      "details",
      {},
      createElement("summary", {}, counts),
      renderInstanceList(blocked, { currentDagId: instance.dag_id, tab: TASK_TAB }),
    ),
    [
      remedies.map(({ purpose }) => createElement("p", {}, renderMessage(`${purpose}.`))),
      waiting && hasActions && renderLink(getInstancePath(waiting, TASK_TAB), "Show actions"),
    ],
  ];
}

function loadFindingPage(offset) {
  const filterValues = Object.fromEntries(new FormData(filters));
  const isFiltered = Object.values(filterValues).some(Boolean);
  loadFindings(findingPanel, { ...filterValues, limit: PAGE_SIZE, offset }, (page) => {
    updateRuleOptions(page.rules);
    return [
      page.total_count > 0
        ? renderTable(["Level", "Rule", "DAG", "Finding"], page.findings.map(renderFindingCells))
        : page.pending_dag_count === 0 && renderEmptyState(isFiltered ? "No finding matches." : "No findings."),
      renderPager({ offset, limit: PAGE_SIZE, totalCount: page.total_count }, loadFindingPage),
    ];
  });
}

function updateRuleOptions(rules) {
  const selected = ruleSelect.value;
  const options = [...new Set(["", ...rules, selected])].map((rule) => new Option(rule || "All rules", rule));
  setChildren(ruleSelect, options);
  ruleSelect.value = selected;
}

function renderFindingCells(finding) {
  return [
    renderBadge(finding.level),
    createElement("span", { class: "nowrap" }, finding.rule),
    [renderLink(getDagPath(finding, DAG_TAB), finding.dag_id), createElement("p", { class: "muted" }, finding.task_id)],
    renderFindingText(finding),
  ];
}

function loadAll() {
  statusPanel.load(() => getJson("status"), renderStatus);
  loadRootCausePage(0);
  loadFindingPage(0);
}

attachToAirflow("plugin/skipguard");
document.body.append(
  createElement(
    "section",
    { id: "status" },
    createElement(
      "div",
      { class: "row" },
      createElement("h1", {}, "Skipguard"),
      renderButton("Refresh", loadAll, { class: "push-right", name: "refresh" }),
    ),
    statusPanel.element,
  ),
  renderSection("root-causes", "Blocked tasks", rootCausePanel.element),
  renderSection(
    "findings",
    "Lint findings",
    createElement(
      "p",
      { class: "muted" },
      "A DAG that the lint refuses is not stored. Its findings are an import error on the ",
      renderLink("dags", "DAG list"),
      ".",
    ),
    filters,
    findingPanel.element,
  ),
);
loadAll();
