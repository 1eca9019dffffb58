"""Headless Chromium, driven through Airflow's UI into the plugin's iframe."""

import contextlib
import os
from urllib.parse import urlsplit

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.programs import require_program

TIMEOUT_SECONDS = 60
_EMPTY_PAGE = "plugin/none"


class Browser:
    def __init__(self, driver, base_url):
        self.driver, self.base_url = driver, base_url

    def log_in(self, token):
        path = urlsplit(self.base_url).path + "/"
        cookie = {"name": "_token", "value": token, "url": self.base_url, "path": path, "httpOnly": True}
        self.driver.execute_cdp_cmd("Network.setCookie", cookie)

    def open_page(self, path):
        """Open a page of Airflow's UI, and switch to the plugin's iframe in it."""
        self.close_page()
        if self.driver.current_url == f"{self.base_url}/{_EMPTY_PAGE}":
            self._navigate_router(path)  # Loading Airflow's UI again takes several seconds.
        else:
            self.driver.get(f"{self.base_url}/{path}")
        self.enter_iframe()

    def close_page(self):
        self.driver.switch_to.default_content()
        if self.find_elements("iframe"):
            self._navigate_router(_EMPTY_PAGE)
            self.wait_until(lambda: not self.find_elements("iframe"), "the iframe to be removed")

    def _navigate_router(self, path):
        script = "history.pushState(null, '', arguments[0]); dispatchEvent(new PopStateEvent('popstate'))"
        self.driver.execute_script(script, f"{self.base_url}/{path}")

    def enter_iframe(self):
        self.driver.switch_to.default_content()
        self.driver.switch_to.frame(self.find_element("iframe"))
        self.find_element("section")
        self.wait_until(lambda: not self.find_elements('[aria-busy="true"]'), "the panels to load")

    def find_elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find_element(self, selector, text=""):
        """Wait for an element that matches the CSS `selector` and contains `text`, and return it."""
        return self.wait_until(
            lambda: next((element for element in self.find_elements(selector) if text in element.text), None),
            f"{selector} with the text {text!r}",
        )

    def get_texts(self, selector):
        return [element.text for element in self.find_elements(selector)]

    def press_keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector):
        """Press Tab until the element that matches `selector` has the focus."""
        target = self.find_element(selector)
        self.wait_until(lambda: self.driver.switch_to.active_element == target or self.press_keys(Keys.TAB), selector)

    def set_color_scheme(self, scheme):
        """Set the system's preference, "light" or "dark", which Airflow's UI follows by default."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def wait_until(self, condition, description):
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.1, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), f"waited for {description}")


@contextlib.contextmanager
def run_browser(base_url):
    options = webdriver.ChromeOptions()
    options.binary_location = str(require_program("chromium"))
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for argument in (
        "--headless",
        "--disable-dev-shm-usage",
        "--window-size=1440,1000",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # The pages must work with no other host.
    ):
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start its sandbox as root.
    with webdriver.Chrome(options, webdriver.ChromeService(str(require_program("chromedriver")))) as driver:
        yield Browser(driver, base_url)
