// Offer remedies as buttons. Each opens a dialog that shows a dry run before the user confirms.

import { getJson, postJson } from "./api.js";
import { Panel, createElement, renderAlert, renderButton, renderMessage } from "./components.js";
import { formatLabel, renderInstanceList } from "./instances.js";

const VERBS = { clear: "Clear", requeue: "Requeue", force: "Force" };

/** Return, by DAG id, the actions that the user may apply, for each DAG that `remedies` name. */
export async function fetchPermittedActions(remedies) {
  const dagIds = new Set(remedies.flatMap((remedy) => remedy.actions).map((action) => action.dag_id));
  const fetchEntry = async (dag_id) => [dag_id, await getJson("permitted-actions", { dag_id })];
  return new Map(await Promise.all(Array.from(dagIds, fetchEntry)));
}

export function renderRemedy({ purpose, actions }, permittedActions, onApplied) {
  const isPermitted = ({ dag_id, action }) => permittedActions.get(dag_id).includes(action);
  const buttons = actions.map((action, index) =>
    renderButton(
      `${actions.length > 1 ? `${index + 1}. ` : ""}${describeAction(action)}…`,
      () => openDialog(action, onApplied),
      { class: index === 0 && "primary", disabled: !isPermitted(action) },
    ),
  );
  const denied = actions.find((action) => !isPermitted(action));
  const note = denied && createElement("span", { class: "muted" }, `Needs edit permission on ${denied.dag_id}.`);
  return createElement(
    "div",
    { class: "card stack" },
    createElement("p", {}, renderMessage(`${purpose}.`)),
    actions.length > 0 && createElement("div", { class: "row" }, buttons, note),
  );
}

function describeAction(action) {
  const task = action.task_id === null ? "" : `${formatLabel(action)} in `;
  return `${VERBS[action.action]} ${task}${action.run_id}`;
}

function openDialog(action, onApplied) {
  const panel = new Panel();
  const createCheckbox = (name) =>
    createElement("input", { type: "checkbox", name, checked: action[name], change: loadPreview });
  const downstream = createCheckbox("downstream");
  const allowOthers = createCheckbox("allow_others");
  const reason = createElement("input", { name: "reason", maxlength: 500 });
  const confirm = createElement("button", { class: "primary", name: "confirm" }, VERBS[action.action]);
  const buildRequest = (dry_run) => ({
    ...action,
    downstream: downstream.checked,
    allow_others: allowOthers.checked,
    reason: reason.value,
    dry_run,
  });

  function loadPreview() {
    confirm.disabled = true;
    panel.load(
      () => postJson("actions", buildRequest(true)),
      (result) => {
        confirm.disabled = !result.done;
        return renderPreview(result);
      },
    );
  }

  async function submit(event) {
    event.preventDefault();
    confirm.disabled = true;
    // Retry repeats the dry run, never the action: the server may have applied it before the response was lost.
    const result = await panel.load(() => postJson("actions", buildRequest(false)), renderPreview, loadPreview);
    if (!result?.done) return;
    dialog.close();
    onApplied(result);
  }

  const dialog = createElement(
    "dialog",
    { "aria-labelledby": "dialog-heading", close: () => dialog.remove() },
    createElement(
      "form",
      { class: "stack", submit },
      createElement("h2", { id: "dialog-heading" }, describeAction(action)),
      panel.element,
      action.task_id !== null &&
        createElement("label", { class: "row" }, downstream, "Include downstream tasks (--downstream)"),
      action.action === "force" &&
        createElement("label", { class: "row" }, allowOthers, "Allow other waiting tasks to run as a result"),
      createElement("label", { class: "stack" }, "Reason, for the audit log (optional)", reason),
      createElement("div", { class: "row end" }, renderButton("Cancel", () => dialog.close()), confirm),
    ),
  );
  panel.element.ariaLive = "polite";
  document.body.append(dialog);
  dialog.showModal();
  loadPreview();
}

function renderPreview(result) {
  const groups = [
    [result.task_id === null ? "Will be queued" : "Will be cleared", result.changed],
    ["Loop iterations that will be archived", result.archived],
    ["Gates whose decision will change", result.gates],
    ["Will run as a result", result.released],
    ["Will stay skipped", result.still_skipped],
  ];
  return [
    renderAlert(result.done ? "info" : "warning", renderMessage(result.message)),
    groups
      .filter(([, instances]) => instances.length > 0)
      .map(([title, instances]) => [
        createElement("h3", {}, `${title} (${instances.length})`),
        renderInstanceList(instances, { currentDagId: result.dag_id }),
      ]),
  ];
}
