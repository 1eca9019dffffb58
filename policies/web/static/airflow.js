// Integrate a page with Airflow's UI, which shows it in a same-origin iframe.

const BASE_URL = new URL("..", import.meta.url);

export const parameters = new URLSearchParams(location.search);

/** Follow Airflow's theme. Outside Airflow's UI, open `path`, the page of that UI which embeds this one. */
export function attachToAirflow(path) {
  if (parent === window) {
    location.replace(getAirflowUrl(path));
    return;
  }
  copyTheme();
  const observer = new MutationObserver(copyTheme);
  observer.observe(parent.document.documentElement, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => observer.disconnect());
}

/** Copy the Chakra variables that style.css uses, so that `[api] theme` applies too. */
function copyTheme() {
  const source = parent.document.documentElement;
  const target = document.documentElement;
  const sourceStyle = parent.getComputedStyle(source);
  const css = Array.from(document.styleSheets[0].cssRules, (rule) => rule.cssText).join();
  for (const name of new Set(css.match(/--chakra-[\w-]+/g))) {
    target.style.setProperty(name, sourceStyle.getPropertyValue(name));
  }
  target.className = source.classList.contains("dark") ? "dark" : "light";
}

/** Return the selected loop iteration or mapped instance. Airflow has it in its own URL, not in the iframe's. */
export function getRegion() {
  const query = new URLSearchParams(parent.location.search);
  return { region_id: query.get("region_id"), region_index: query.get("region_index") };
}

/** Call `listener` when the user selects another iteration, for which Airflow does not reload the iframe. */
export function watchRegion(listener) {
  let previous = JSON.stringify(getRegion());
  setInterval(() => {
    const current = JSON.stringify(getRegion());
    if (current !== previous) listener();
    previous = current;
  }, 250);
}

export function getAirflowUrl(path) {
  return new URL(path, BASE_URL).href;
}

/** Open a link in Airflow's UI. The iframe's sandbox rules out `target="_top"`, so use the router's history. */
export function navigate(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  parent.history.pushState(null, "", event.currentTarget.href);
  parent.dispatchEvent(new parent.PopStateEvent("popstate"));
}

export function getDagPath({ dag_id }, tab = "") {
  return `dags/${encodeURIComponent(dag_id)}${tab}`;
}

export function getRunPath(run) {
  return `${getDagPath(run)}/runs/${encodeURIComponent(run.run_id)}`;
}

export function getTaskInstancePath(instance, tab = "") {
  const { task_id, map_index, region_id, region_index } = instance;
  const mapped = map_index >= 0 ? `/mapped/${map_index}` : "";
  const region = region_id ? `?${new URLSearchParams({ region_id, region_index })}` : "";
  return `${getRunPath(instance)}/tasks/${encodeURIComponent(task_id)}${mapped}${tab}${region}`;
}

export const DAG_TAB = "/plugin/skipguard-dag";
export const TASK_TAB = "/plugin/skipguard-task";
