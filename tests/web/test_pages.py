"""The pages in Chromium, inside Airflow's UI, behind a URL prefix."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote
from uuid import UUID

import pytest
from selenium.webdriver import Keys

from tests.support.browser import run_browser

OVERVIEW = "plugin/skipguard"
MARKUP_RUN_ID = "<img src=x> a+b&c"


def get_task_tab(dag_id, run_id, task_id):
    return f"dags/{dag_id}/runs/{quote(run_id)}/tasks/{task_id}/plugin/skipguard-task"


@pytest.fixture(scope="module")
def running_browser(running_server):
    with run_browser(running_server.url) as browser:
        yield browser


@pytest.fixture
def browser(running_browser, server):
    running_browser.log_in(server.tokens["editor"])
    yield running_browser
    running_browser.close_page()
    # Chromium logs uncaught exceptions, and each violation of the Content-Security-Policy, such as another host.
    entries = [entry for entry in running_browser.driver.get_log("browser") if entry["source"] != "network"]
    assert [entry for entry in entries if "/airflow/skipguard/" in entry["message"].partition(" ")[0]] == []


def test_navigation_bar_leads_to_root_cause_and_its_task_tab(browser):
    browser.driver.get(f"{browser.base_url}/assets")
    browser.find_element('a[href$="/plugin/skipguard"]').click()
    browser.enter_iframe()
    assert browser.get_texts("#status .alert") == ["No scheduler is running."]
    link = browser.find_element("#root-causes a", "orders / run_2 / load_orders")
    link.click()
    browser.driver.switch_to.default_content()
    browser.find_element('iframe[src*="task.html"]')
    assert browser.driver.current_url == f"{browser.base_url}/{get_task_tab('orders', 'run_2', 'load_orders')}"
    browser.enter_iframe()
    assert browser.get_texts("#summary .badge") == ["failed"]


def test_overview_pages_and_filters(browser):
    browser.open_page(OVERVIEW)
    assert len(browser.find_elements("#root-causes tbody tr")) == 10
    browser.find_element("#root-causes button", "Next").send_keys(Keys.ENTER)
    browser.find_element("#root-causes .pager", "11\N{EN DASH}14 of 14")
    assert len(browser.find_elements("#root-causes tbody tr")) == 4
    assert browser.driver.switch_to.active_element.text == "Next"

    browser.find_element("[name=rule]").send_keys("past-can-stall")
    browser.wait_until(lambda: browser.get_texts("#findings tbody a") == ["serial"], "the rule filter")
    browser.find_element("[name=level]").send_keys("Error")
    browser.find_element("#findings .placeholder", "No finding matches.")
    browser.find_element("[name=rule]").send_keys(Keys.HOME)
    browser.wait_until(lambda: browser.get_texts("#findings tbody a") == ["report"], "the level filter")
    browser.find_element("[name=dag_id_pattern]").send_keys("serial")
    browser.find_element("#findings .placeholder", "No finding matches.")


def test_overview_shows_error_and_empty_states(browser, server):
    server.overrides_file.write_text("version: 1\noverrides:\n  - dag: orders\n    lint: <b>sometimes</b>\n")
    browser.open_page(OVERVIEW)
    browser.find_element("#status [role=alert]", "<b>sometimes</b>")

    browser.log_in("wrong")
    browser.find_element("[name=refresh]").click()
    retry = browser.find_element("#root-causes [role=alert] button", "Retry")
    browser.log_in(server.tokens["editor"])
    server.execute_sql("update dag_run set state = 'failed'")
    retry.click()
    browser.find_element("#root-causes .placeholder", "No task instance is blocked.")


def test_follows_airflow_theme(browser):
    def get_text_colors():
        return browser.driver.execute_script(
            "return [window, parent].map((each) => each.getComputedStyle(each.document.body).color)"
        )

    browser.open_page(OVERVIEW)
    colors = []
    for scheme in ("dark", "light"):
        browser.set_color_scheme(scheme)
        browser.find_element(f"html.{scheme}")
        colors.append(get_text_colors())
    (dark, airflow_dark), (light, airflow_light) = colors
    assert airflow_dark == dark != light == airflow_light


def test_clears_blocking_instance_by_keyboard(browser, server):
    browser.open_page(get_task_tab("orders", MARKUP_RUN_ID, "load_orders"))
    assert browser.find_element(".run-strip .blocking").get_attribute("title") == "run_2"
    assert browser.find_element(".run-strip [aria-current]").get_attribute("title") == MARKUP_RUN_ID

    browser.find_element("#actions button", "Clear load_orders").send_keys(Keys.ENTER)
    browser.find_element("dialog li", "run_2 / publish")
    assert server.get_task_state("orders", "run_2", "load_orders") == "failed"
    browser.press_keys(Keys.ESCAPE)
    browser.wait_until(lambda: not browser.find_elements("dialog"), "the dialog to close")
    assert server.get_audit_log() == []

    browser.press_keys(Keys.ENTER)
    browser.find_element("dialog li")
    browser.tab_to("dialog [name=reason]")
    browser.press_keys("warehouse is back", Keys.ENTER)
    browser.find_element('.alert[data-state="success"]')
    assert server.get_task_state("orders", "run_2", "load_orders") is None
    [(owner, extra)] = server.execute_sql("select owner, extra from log where event like 'skipguard%'")
    assert (owner, json.loads(extra)["reason"]) == ("editor", "warehouse is back")


def test_forces_skipped_task_with_downstream(browser, server):
    browser.open_page(get_task_tab("orders", "run_1", "load_orders"))
    browser.find_element("#summary", "gate")
    browser.find_element("#actions button", "Force load_orders").click()
    browser.find_element("dialog h3", "Will stay skipped (1)")
    browser.find_element("dialog [name=downstream]").click()
    browser.find_element("dialog h3", "(2)")
    browser.find_element("dialog [name=confirm]").click()
    browser.find_element('.alert[data-state="success"]')
    assert [server.get_task_state("orders", "run_1", task_id) for task_id in ("load_orders", "publish")] == [None] * 2


def test_follows_the_task_instance_after_an_action(browser, server):
    browser.open_page(get_task_tab("orders", "run_2", "load_orders"))
    browser.find_element("#actions button", "Clear load_orders").click()
    browser.find_element("dialog li")
    browser.find_element("dialog [name=confirm]").click()
    browser.find_element("#summary .badge", "no status")
    server.execute_sql("update task_instance set state = 'success' where run_id = 'run_2' and working_set")
    browser.find_element("#summary .badge", "success")

    browser.driver.execute_script("parent.isStale = true")
    browser.find_element(".alert button", "Reload").click()
    browser.driver.switch_to.default_content()
    browser.wait_until(lambda: browser.driver.execute_script("return !window.isStale"), "Airflow's page to reload")
    browser.enter_iframe()


def test_requeues_run(browser, server):
    browser.open_page(get_task_tab("serial", "run_4", "load"))
    browser.find_element("#actions button", "Requeue run_4").click()
    browser.find_element("dialog li", "run_4")
    browser.find_element("dialog [name=confirm]").click()
    browser.find_element('.alert[data-state="success"]')
    assert server.execute_sql("select distinct state from dag_run where dag_id = 'serial'") == [("queued",)]


def test_task_tab_follows_the_selected_loop_iteration(browser, server):
    query = "select region_id, region_index from task_instance where task_id = 'batch.fetch' order by region_index"
    first, second = (
        f"?region_id={UUID(region_id)}&region_index={index}" for region_id, index in server.execute_sql(query)
    )
    browser.open_page(get_task_tab("looping", "run_0", "batch.fetch") + first)
    browser.find_element("h1", "batch.fetch (iteration 1)")
    browser.driver.execute_script(
        "parent.history.replaceState(null, '', parent.location.pathname + arguments[0])", second
    )
    browser.find_element("h1", "batch.fetch (iteration 2)")
    browser.find_element("#actions button", "Clear batch.fetch (iteration 2)").click()
    browser.find_element("dialog li")
    browser.find_element("dialog [name=confirm]").click()
    browser.find_element("#summary .badge", "no status")
    assert browser.get_texts("h1") == ["batch.fetch (iteration 2)"]


def test_read_only_user_gets_disabled_actions(browser, server):
    browser.log_in(server.tokens["viewer"])
    browser.open_page(get_task_tab("orders", "run_4", "load_orders"))
    assert {button.is_enabled() for button in browser.find_elements("#actions button")} == {False}
    browser.find_element("#actions", "Needs edit permission on orders.")


def test_ids_stay_text(browser):
    browser.open_page(OVERVIEW)
    browser.find_element("#root-causes summary").click()
    browser.find_element("#root-causes details a", MARKUP_RUN_ID)
    assert browser.find_elements("img") == []


def test_dag_tab_draws_counterexample(browser):
    browser.open_page("dags/branching/plugin/skipguard-dag")
    browser.find_element("#findings h3", "never-runs")
    subject = browser.find_element(".node.subject")
    assert [subject.get_attribute(name) for name in ("data-task-id", "data-state")] == ["constructor", "skipped"]
    assert (len(browser.find_elements(".node")), len(browser.find_elements(".edge"))) == (4, 4)


def test_page_opened_directly_redirects_into_airflow(browser):
    browser.driver.get(f"{browser.base_url}/skipguard/dag.html?dag_id=wide")
    browser.enter_iframe()
    browser.find_element("#graph", "The graph is not drawn: the limit is 300 tasks")
    browser.find_element("#findings", "No findings in this DAG.")


def test_page_of_another_origin_cannot_apply_action(browser, server, tmp_path):
    # Another port is the same site, so the browser does attach the cookie.
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other_server:
        threading.Thread(target=other_server.serve_forever, args=[0.01], daemon=True).start()
        browser.driver.get(f"http://127.0.0.1:{other_server.server_port}/")
        other_server.shutdown()
    browser.driver.execute_script(
        """const [url, body] = arguments;
        await fetch(url, {method: "POST", mode: "no-cors", credentials: "include", body: new Blob([body])})""",
        f"{server.url}/skipguard/api/v1/actions",
        json.dumps({"action": "requeue", "dag_id": "serial", "run_id": "run_4"}),
    )
    assert any("403" in entry["message"] for entry in browser.driver.get_log("browser"))
    assert server.get_audit_log() == []
