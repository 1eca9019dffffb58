// The task instance tab: why it waits or was skipped, its recent runs, and the actions that change that.

import { fetchPermittedActions, renderRemedy } from "./actions.js";
import { TASK_TAB, attachToAirflow, getRegion, getTaskInstancePath, parameters, watchRegion } from "./airflow.js";
import { getJson } from "./api.js";
import {
  Panel,
  createElement,
  renderAlert,
  renderBadge,
  renderButton,
  renderLink,
  renderMessage,
  renderSection,
  setChildren,
} from "./components.js";
import { formatLabel, getInstancePath, renderInstanceList } from "./instances.js";

const CHAIN_END_LENGTH = 4;
const POLL_INTERVAL_MS = 3000;
const MAX_POLL_COUNT = 40;
const FINISHED_STATES = ["success", "failed", "upstream_failed", "skipped", "removed"];

// Airflow leaves `{MAP_INDEX}` unreplaced for an unmapped task.
const mapIndex = Number(parameters.get("map_index") ?? -1);
const selector = {
  dag_id: parameters.get("dag_id"),
  run_id: parameters.get("run_id"),
  task_id: parameters.get("task_id"),
  map_index: mapIndex >= 0 ? mapIndex : null,
};
const outcome = createElement("div", { tabindex: -1, hidden: true });
const panel = new Panel();
let coordinates;
let shownExplanation;
let pollTimer;

function selectRegion() {
  coordinates = getRegion();
  loadExplanation();
}

function loadExplanation() {
  panel.load(async () => {
    const requested = coordinates;
    const explanation = await getJson("explanation", { ...selector, ...requested });
    // Clearing a loop iteration can replace its region, so later requests select it by number.
    if (requested === coordinates && requested.region_id && explanation.iteration !== null) {
      coordinates = { iteration: explanation.iteration };
    }
    return { explanation, permittedActions: await fetchPermittedActions(explanation.remedies) };
  }, renderExplanation);
}

function showOutcome(result) {
  // Airflow's page does not refetch a finished run, and exposes no way to invalidate its cache.
  const reload = renderButton("Reload Airflow's page", () => parent.location.reload());
  setChildren(outcome, renderAlert("success", renderMessage(result.message), reload));
  outcome.hidden = false;
  outcome.focus();
  loadExplanation();
  pollExplanation(MAX_POLL_COUNT);
}

/** Follow the task instance after an action. Render only on a change, which keeps the focus and open elements. */
function pollExplanation(remainingCount) {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(async () => {
    const explanation = await getJson("explanation", { ...selector, ...coordinates }).catch(() => null);
    if (JSON.stringify(explanation) !== shownExplanation) loadExplanation();
    if (remainingCount > 1 && !FINISHED_STATES.includes(explanation?.state)) pollExplanation(remainingCount - 1);
  }, POLL_INTERVAL_MS);
}

function renderExplanation({ explanation, permittedActions }) {
  const { state, message, notes, chain, recent_runs, remedies, dependencies } = explanation;
  shownExplanation = JSON.stringify(explanation);
  const heading = createElement("h1", {}, formatLabel(explanation));
  const refresh = renderButton("Refresh", loadExplanation, { class: "push-right", name: "refresh" });
  const summary = createElement(
    "section",
    { id: "summary" },
    createElement("div", { class: "row" }, heading, renderBadge(state), refresh),
    createElement("p", {}, renderMessage(message)),
    notes.map((note) => createElement("p", { class: "muted" }, renderMessage(note))),
  );
  return createElement(
    "div",
    { class: "sections" },
    summary,
    recent_runs.length > 0 && renderSection("recent-runs", "Recent runs", renderRunStrip(recent_runs)),
    chain.length > 0 && renderSection("chain", "Waits for", renderChain(chain)),
    remedies.length > 0 &&
      renderSection("actions", "Actions", remedies.map((each) => renderRemedy(each, permittedActions, showOutcome))),
    dependencies.length > 0 && renderDependencies(dependencies),
  );
}

function renderRunStrip(recentRuns) {
  const renderRun = (run) => {
    const marks = [run.is_blocking && "Blocking", run.is_current && "This run"].filter(Boolean).join(", ");
    const link = renderLink(
      getInstancePath(run, TASK_TAB),
      formatRunDate(run),
      renderBadge(run.state),
      createElement("strong", {}, marks),
    );
    link.title = run.run_id;
    link.classList.toggle("blocking", run.is_blocking);
    link.ariaCurrent = run.is_current ? "true" : null;
    return createElement("li", {}, link);
  };
  return createElement("ol", { class: "run-strip" }, recentRuns.map(renderRun));
}

/** Format the logical date in the time zone that the user chose in Airflow's UI. */
function formatRunDate({ logical_date, run_id }) {
  if (logical_date === null) return run_id;
  const timeZone = JSON.parse(localStorage.getItem("timezone")) ?? undefined;
  // The Swedish format is ISO 8601 with a space, as in Airflow's UI.
  return new Date(logical_date).toLocaleString("sv", { timeZone, dateStyle: "short", timeStyle: "short" });
}

function renderChain(chain) {
  const list = renderInstanceList(chain, { currentDagId: selector.dag_id }, "ol");
  list.lastChild.append(" ", createElement("strong", {}, "Root cause"));
  const hidden = Array.from(list.children).slice(CHAIN_END_LENGTH, -CHAIN_END_LENGTH);
  if (hidden.length > 1) {
    hidden[0].before(createElement("li", { class: "muted" }, `… ${hidden.length} more`));
    for (const item of hidden) item.remove();
  }
  return list;
}

function renderDependencies(dependencies) {
  return createElement(
    "details",
    {},
    createElement("summary", {}, `Dependencies that Airflow reports as not met (${dependencies.length})`),
    dependencies.map(({ name, reason }) =>
      createElement("p", {}, createElement("strong", {}, name), ": ", renderMessage(reason)),
    ),
  );
}

attachToAirflow(getTaskInstancePath({ ...selector, ...getRegion(), map_index: mapIndex }, TASK_TAB));
document.body.append(outcome, panel.element);
watchRegion(selectRegion);
selectRegion();
