"""The playground, in headless Chromium. Its screenshots are left in the build folder."""

import ast
import json
import shutil
import sys

import numpy as np
import pytest
import skimage.data
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from support.commands import output_of
from support.convctl import http_answer, scripted_server
from support.daemon import BUILD, ROOT

MARKUP = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, browser, url, width=1280):
        self.browser = browser
        size = {"width": width, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(url)
        self.settle()

    def __getitem__(self, id):
        return self.browser.find_element("id", id)

    def wait(self, condition):
        WebDriverWait(self.browser, 120, 0.02).until(lambda _: condition())

    def settle(self):
        self.wait(lambda: self["results"].get_attribute("aria-busy") == "false")

    def fill(self, **values):
        for id, value in values.items():
            select_all = [] if self[id].tag_name == "select" else [Keys.CONTROL, "a", Keys.NULL]
            self[id].send_keys(*select_all, value)
        self.settle()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.browser.switch_to.active_element.get_attribute("id")

    def errors(self):
        shown = self.browser.find_elements("class name", "error")
        return {error.get_attribute("id"): error.text for error in shown if error.text}

    def picture(self, name):
        script = """const {width, height} = arguments[0];
            const {data} = arguments[0].getContext("2d").getImageData(0, 0, width, height);
            return [height, width, data.join()];"""
        height, width, text = self.browser.execute_script(script, self[f"{name}-picture"])
        return np.array(text.split(","), int).reshape(height, width, 4)[..., :3]

    def photograph(self, name):
        whole = self.browser.execute_script("return document.documentElement.scrollHeight")
        width = self.browser.execute_script("return innerWidth")
        size = {"width": width, "height": whole, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.browser.save_screenshot(BUILD / f"playground-{name}.png")


@pytest.fixture(scope="module")
def browser():
    # With both paths given, Selenium downloads nothing.
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    # Keeps the browser's own services off the network.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument("--no-proxy-server")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture
def page(browser, daemon):
    browser.get_log("browser")
    return Page(browser, daemon.url)


def test_it_shows_a_result_at_once_and_loads_nothing_from_elsewhere(page, daemon):
    assert page.errors() == {}
    for name in ("input", "output", "gradient"):
        assert page[f"{name}-shape"].text.split("\N{MULTIPLICATION SIGN}") == ["256", "256", "3"]
    algorithm, _, time, unit = page["output-facts"].text.splitlines()[0].split()
    assert algorithm == "direct" and float(time) > 0 and unit == "ms"
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(entry["name"].startswith(f"{daemon.url}/v1/") for entry in loaded)
    assert page.browser.get_log("browser") == []
    page.photograph("desktop")


def test_the_pictures_hold_the_results(page, tmp_path):
    photo = skimage.data.astronaut()[:200:4, 100:400:4]
    Image.fromarray(photo).save(tmp_path / "photo.png")
    page["file"].send_keys(str(tmp_path / "photo.png"))
    page.wait(lambda: page["image"].get_attribute("value") == "Your image")
    page.fill(filter="0 2/2", stride="2, 1", padding="valid")
    np.testing.assert_array_equal(page.picture("input"), photo)
    np.testing.assert_array_equal(page.picture("output"), photo[::2, 1:])
    gradient = np.zeros_like(photo)
    gradient[::2, 1:] = photo[::2, 1:]
    np.testing.assert_array_equal(page.picture("gradient"), gradient)


def test_a_dropped_file(page):
    drop = """const files = new DataTransfer();
        files.items.add(new File([arguments[2]], arguments[0], {type: arguments[1]}));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true}));"""
    page.browser.execute_script(drop, MARKUP, "image/png", "not a picture")
    page.wait(page.errors)
    assert page.errors()["image-error"].startswith(f"{MARKUP} is not an image")
    wide = '<svg xmlns="http://www.w3.org/2000/svg" width="2048" height="40"/>'
    page.browser.execute_script(drop, "wide.svg", "image/svg+xml", wide)
    page.wait(lambda: not page.errors())
    assert page.picture("output").shape == (10, 512, 3)


def test_errors_stand_beside_their_field_as_text(page):
    for field, bad, good, words in [
        ("stride", "0", "1", "stride"),
        ("dilation", "1, 2, 3", "1", "dilation"),
        ("padding", MARKUP, "same", "padding"),
        ("filter", "1 2\n3", "1", "Row 2"),
        ("filter", "<b>1", "1", "<b>1"),
    ]:
        page.fill(**{field: bad})
        assert page.errors().keys() == {f"{field}-error"}
        assert words in page.errors()[f"{field}-error"]
        assert page[field].get_attribute("aria-invalid") == "true"
        assert page.browser.find_elements("css selector", ".error *") == []
        page.fill(**{field: good})
        assert page.errors() == {}
    page.fill(padding="2000")
    assert "too large to show" in page.errors()["job-error"]


@pytest.mark.parametrize(
    ("op", "side"),
    [("conv2d", 128), ("conv_transpose2d", 512), ("max_pool2d", 128), ("avg_pool2d", 128)],
)
def test_the_snippets_repeat_the_request(page, tmp_path, op, side):
    page.fill(preset="Blur", stride="2")
    page.fill(op=op)
    assert page.errors() == {}
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    page["download"].click()
    page.wait((tmp_path / "input.npy").exists)
    output_of("sh", "-c", page["snippet"].text, cwd=tmp_path)
    output = np.load(tmp_path / "output.npy")
    assert output.shape == (side, side, 3)

    page["as-python"].click()
    program = page["snippet"].text + "\nassert (output == np.load('output.npy')).all()"
    environment = {"PYTHONPATH": str(ROOT / "clients/python/src")}
    output_of(sys.executable, "-c", program, cwd=tmp_path, env=environment)

    white = float(page["output-facts"].text.split()[-1])
    assert np.abs(page.picture("output") - (output * 255 / white).clip(0, 255)).max() < 2


def test_it_works_by_keyboard(page):
    order = [page.press(Keys.TAB) for _ in range(12)]
    controls = "image open op preset filter stride padding dilation as-curl download copy"
    assert order[1:] == controls.split()
    page.press(Keys.ENTER)
    page.wait(lambda: page["copied"].text == "Copied")
    copied = page["snippet"].text
    page["filter"].send_keys(Keys.CONTROL, "av")
    assert page["filter"].get_attribute("value") == copied


def test_it_fits_a_phone(browser, daemon):
    page = Page(browser, daemon.url, width=360)
    page.fill(preset="Motion blur")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert page["output-picture"].size["width"] > 250
    page.photograph("phone")


def test_it_asks_for_a_token_when_one_is_needed(browser, start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    page = Page(browser, start_daemon("--token-file", tmp_path / "tokens").url)
    assert page["token"].is_displayed() and page.errors() == {}
    page.press("wrong", Keys.ENTER)
    page.wait(page.errors)
    assert page.errors().keys() == {"token-error"}
    page.photograph("token")
    page.fill(token="sesame" + Keys.ENTER)
    assert not page["token"].is_displayed() and page.errors() == {}
    assert "$CONVD_TOKEN" in page["snippet"].text and "sesame" not in page["snippet"].text


def test_a_snippet_sends_any_value_as_text(tmp_path):
    params = {"padding": "';headers=@private.txt;$(touch run)", "ceil_mode": True, "stride": [None]}
    (tmp_path / "private.txt").write_text("X-Secret: 1\n")
    (tmp_path / "input.npy").touch()
    source = (ROOT / "src/server/playground/snippets.js").read_text()
    source = source.replace('import { weightOf } from "./job.js";', "const weightOf = () => null;")
    job = json.dumps({"op": "max_pool2d", "params": params})

    def snippet(form, url):
        program = f"{source}console.log({form}({json.dumps(url)}, {job}))"
        return output_of("node", "--input-type=module", "--eval", program)

    with scripted_server(http_answer(200)) as (url, bodies):
        output_of("sh", "-c", snippet("asCurl", url), cwd=tmp_path)
    assert json.loads(bodies[0].splitlines()[-2]) == params and b"Secret" not in bodies[0]
    keywords = ast.parse(snippet("asPython", url)).body[-1].value.keywords
    assert {each.arg: ast.literal_eval(each.value) for each in keywords} == params
