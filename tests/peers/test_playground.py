"""The playground, in headless Chromium. Its screenshots are left in the build folder."""

import base64
import io
import json
import shutil
import sys
import wave

import numpy as np
import pytest
import scipy.ndimage
import torch
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from support import onnx_file
from support.commands import output_of
from support.convctl import client_env
from support.daemon import BUILD, ROOT

MARKUP = "<img src=x onerror=alert(1)>"
# Means something to a shell, to curl's forms, to convctl and to each language's strings.
AWKWARD = "-a=b;type=x,'$(touch run)' `touch run` \\\"é <b>"
LANGUAGES = ["curl", "convctl", "python", "javascript"]


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, "u1")


def encoded(pixels, format="png", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def decoded(content):
    return np.asarray(Image.open(io.BytesIO(content)))


class Page:
    def __init__(self, browser, url, folder, width=1280):
        self.browser, self.folder = browser, folder
        size = {"width": width, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        downloads = {"behavior": "allow", "downloadPath": str(folder / "saved")}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        browser.get(url)
        self.settle()

    def __getitem__(self, id):
        return self.browser.find_element("id", id)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def wait(self, condition):
        WebDriverWait(self.browser, 120, 0.02).until(lambda _: condition())

    def settle(self):
        self.wait(lambda: self["results"].get_attribute("aria-busy") == "false")

    def fill(self, **values):
        for id, value in values.items():
            if self[id].tag_name == "select":
                script = """const [menu, text] = arguments;
                    menu.value = [...menu.options].find((each) => each.text === text).value;
                    menu.dispatchEvent(new Event("input", {bubbles: true}));"""
                self.browser.execute_script(script, self[id], value)
            else:
                self[id].send_keys(Keys.CONTROL, "a", Keys.NULL, value)
        self.settle()

    def click(self, id):
        self[id].click()
        self.settle()

    def drop(self, *files):
        """Each is a name, a media type and bytes."""
        script = """const files = new DataTransfer();
            for (const [name, type, text] of arguments[0]) {
              const bytes = Uint8Array.from(atob(text), (each) => each.charCodeAt(0));
              files.items.add(new File([bytes], name, {type}));
            }
            const event = new DragEvent("drop", {dataTransfer: files, bubbles: true});
            document.body.dispatchEvent(event);"""
        sent = [(name, kind, base64.b64encode(content).decode()) for name, kind, content in files]
        self.browser.execute_script(script, sent)
        self.settle()

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self.browser.switch_to.active_element.get_attribute("id")

    def errors(self):
        script = """const all = [...document.querySelectorAll(".error")];
            const shown = all.filter((each) => each.offsetParent);
            return Object.fromEntries(shown.map((each) => [each.id, each.textContent]));"""
        return self.browser.execute_script(script)

    def picture(self, id):
        script = """const [image, done] = arguments;
            image.decode().then(() => {
              const size = {width: image.naturalWidth, height: image.naturalHeight};
              const canvas = Object.assign(document.createElement("canvas"), size);
              canvas.getContext("2d").drawImage(image, 0, 0);
              done(canvas.toDataURL().split(",")[1]);
            });"""
        text = self.browser.execute_async_script(script, self[id])
        return decoded(base64.b64decode(text))[..., :3]

    def saved(self, id="save"):
        shutil.rmtree(self.folder / "saved", ignore_errors=True)
        self[id].click()
        endings = ".png", ".jpg", ".wav", ".npy"

        def finished():
            return [
                f for f in self.folder.glob("saved/*") if f.suffix in endings and f.stat().st_size
            ]

        self.wait(finished)
        return finished()[0].read_bytes()

    def snippet(self, language):
        self[f"as-{language}"].click()
        return self["snippet"].get_attribute("textContent")

    def run_snippet(self, language, name, content):
        """In a folder that has only the input. Gives what it printed, or the file that it made."""
        folder = self.folder / language
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "node_modules").mkdir(parents=True)
        (folder / "node_modules/convd").symlink_to(ROOT / "clients/js")
        (folder / name).write_bytes(content)
        command = {
            "python": [sys.executable, "-c"],
            "javascript": ["node", "--input-type=module", "--eval"],
        }.get(language, ["sh", "-c"])
        environment = client_env(PYTHONPATH=str(ROOT / "clients/python/src"))
        environment["PATH"] = f"{BUILD}:{environment['PATH']}"
        printed = output_of(*command, self.snippet(language), cwd=folder, env=environment)
        made = [each for each in folder.iterdir() if each.name not in (name, "node_modules")]
        assert [each.name for each in made] == [self["save"].get_attribute("download")][: len(made)]
        return made[0].read_bytes() if made else printed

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
def own_daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def page(browser, own_daemon, tmp_path):
    browser.get_log("browser")
    return Page(browser, own_daemon.url, tmp_path)


def test_it_shows_a_result_at_once_and_loads_nothing_from_elsewhere(page, own_daemon):
    assert page.errors() == {}
    assert page["output-shape"].text.split("\N{MULTIPLICATION SIGN}") == ["3", "640", "960"]
    assert page["output-facts"].text.startswith("direct · decode")
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource')")
    assert loaded and all(entry["name"].startswith(f"{own_daemon.url}/v1/") for entry in loaded)
    assert page.browser.get_log("browser") == []
    page.photograph("desktop")


def test_every_filter_runs_as_it_is_first_shown(page):
    page.drop(("small.png", "image/png", encoded(noise(20, 30, 3))))
    page.click("with-gradient")
    for source in ("small.png", "crackle.wav"):
        page.fill(source=source)
        for op in [option.text for option in Select(page["op"]).options]:
            page.fill(op=op)
            assert page.errors() == {} and f"/{op}?" in page["snippet"].text
            assert source == "crackle.wav" or page["gradient-picture"].is_displayed(), op


def test_a_photograph_is_filtered_at_full_size_and_saved(page, tmp_path):
    photo = noise(40, 2100, 3)
    (tmp_path / "photo.png").write_bytes(encoded(photo))
    page["file"].send_keys(str(tmp_path / "photo.png"))
    page.wait(lambda: "photo.png" in page["snippet"].text)
    for mode, theirs in [("circular", "wrap"), ("reflect", "mirror")]:
        page.fill(op="median_pool2d", padding_mode=mode)
        expected = scipy.ndimage.median_filter(photo, (5, 5, 1), mode=theirs)
        np.testing.assert_array_equal(page.picture("output-picture"), expected)
    np.testing.assert_array_equal(page.picture("before"), photo)
    np.testing.assert_array_equal(decoded(page.saved()), expected)

    page["wipe"].send_keys(Keys.END)
    assert page["before"].value_of_css_property("clip-path") == "inset(0px 0% 0px 0px)"
    page["actual-size"].click()
    assert page["before"].size == page["output-picture"].size == {"width": 2100, "height": 40}


def test_the_input_gradient(page):
    photo = noise(20, 30, 3)
    page.drop(("photo.png", "image/png", encoded(photo)))
    page.fill(filter="0 2/2", stride="2, 1", padding="valid")
    page.click("with-gradient")
    gradient = np.zeros_like(photo)
    gradient[::2, 1:] = photo[::2, 1:]
    assert gradient.max() == 255
    np.testing.assert_array_equal(page.picture("gradient-picture"), gradient)


def test_other_kinds_of_file(page):
    page.drop((MARKUP, "image/webp", b"not a picture"))
    assert page.errors()["source-error"].startswith(f"{MARKUP} is not an image")
    page.drop(("cut.png", "image/png", encoded(noise(20, 30, 3))[:200]))
    assert page.errors().keys() == {"source-error"}
    page.drop(("song.mp3", "audio/mpeg", b"ID3\3" + bytes(99)))
    assert "MP3" in page.errors()["source-error"]
    page.drop(("wide.webp", "image/webp", encoded(noise(10, 700, 3), "webp")))
    assert page.picture("output-picture").shape == (10, 700, 3)
    page.drop(("scan.tif", "image/tiff", encoded(noise(20, 30), "tiff")))
    np.testing.assert_array_equal(page.picture("before")[..., 0], noise(20, 30))
    turned = Image.Exif()
    turned[0x0112] = 6
    page.drop(("phone.jpg", "image/jpeg", encoded(noise(20, 30, 3), "jpeg", exif=turned)))
    assert page.picture("before").shape == page.picture("output-picture").shape == (30, 20, 3)
    assert page.saved().startswith(b"\xff\xd8")


def samples_of(content):
    with wave.open(io.BytesIO(content)) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "i2")


def test_sound_plays_before_and_after(page):
    page.fill(source="crackle.wav")
    page.fill(padding_mode="zeros")
    given, result = page.saved("save-input"), page.saved()
    expected = scipy.ndimage.median_filter(samples_of(given), 5, mode="constant")
    np.testing.assert_array_equal(samples_of(result), expected)
    for id in ("input-sound", "output-sound"):
        page.browser.execute_script("arguments[0].muted = true; arguments[0].play()", page[id])
        page.wait(lambda id=id: page[id].get_property("currentTime") > 0)
        assert page[id].get_property("duration") == 2
    assert page.browser.get_log("browser") == []
    page.photograph("sound")
    page.fill(op="conv1d")
    result = page.saved()
    for language in LANGUAGES:
        assert page.run_snippet(language, "crackle.wav", given) == result, language


def test_errors_stand_beside_their_field_as_text(page):
    page.drop(("small.png", "image/png", encoded(noise(20, 30, 3))))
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
        assert page.all(".error *") == []
        page.fill(**{field: good})
        assert page.errors() == {}
    page.fill(padding="7200")
    assert "too large to show" in page.errors()["job-error"]


@pytest.mark.parametrize("op", ["conv2d", "max_pool2d"])
def test_the_snippets_repeat_the_request_whatever_the_file_is_called(page, op):
    photo = encoded(noise(20, 30, 3))
    page.drop((f"{AWKWARD}\x1b.png", "image/png", photo))
    page.fill(op=op, stride="2, 3")
    assert page.errors() == {} and page.all("main option *, #snippet *, #input-facts *") == []
    result = page.saved()
    assert decoded(result).shape == (10, 10, 3)
    for language in LANGUAGES:
        assert page.run_snippet(language, f"{AWKWARD}_.png", photo) == result, language


def classifier(weight, x="x", y="y"):
    """The mean of each channel of relu(conv(x))."""
    nodes = [
        onnx_file.node("Conv", [x, "w"], MARKUP),
        onnx_file.node("Relu", [MARKUP], "active"),
        onnx_file.node("GlobalAveragePool", ["active"], "means"),
        onnx_file.node("Flatten", ["means"], y),
    ]
    ports = [onnx_file.port(x, ["n", 3, 28, 28])], [onnx_file.port(y, ["n", len(weight)])]
    return onnx_file.model(nodes, *ports, [onnx_file.tensor("w", weight)])


WEIGHT = np.random.default_rng(0).standard_normal((7, 3, 3, 3), "f4")


def test_a_dropped_classifier_gives_labels_saliency_and_times(page, own_daemon):
    photo, labels = noise(28, 28, 3), [f"{MARKUP} {number}" for number in range(7)]
    page.drop(("photo.png", "image/png", encoded(photo)))
    page.drop((f"{MARKUP}.onnx", "", classifier(WEIGHT)))
    name = "img-src-x-onerror-alert-1-"
    assert page["stored"].text == f"{MARKUP}.onnx is stored as {name}."
    assert "guess" in page.errors()["config-error"]
    assert own_daemon.get(f"/v1/graph/{name}").json()["config"] == {}
    guess = json.loads(page["config"].get_attribute("value"))
    assert (guess["inputs"]["x"]["resize"], guess["inputs"]["x"]["crop"]) == (32, 28)
    page.photograph("guess")

    for text, words in [("{", "not JSON"), ('{"inputs": {"x": {"size": 1}}}', "size")]:
        page.fill(config=text)
        page.click("store")
        assert words in page.errors()["config-error"]
    page.fill(config=json.dumps(guess | {"inputs": {"x": {}}}))
    page.drop(("labels.txt", "text/plain", "\r\n".join([*labels, ""]).encode("utf-8-sig")))
    page.click("store")
    assert page.errors() == {}

    x = torch.tensor(photo / 255, dtype=torch.float32).movedim(-1, 0).requires_grad_()
    scores = torch.conv2d(x, torch.from_numpy(WEIGHT)).relu().mean((1, 2))
    best = scores.softmax(0).topk(5)
    shown = [each.text.split("\n") for each in page.all("#labels button")]
    assert [label for label, _ in shown] == [labels[index] for index in best.indices]
    np.testing.assert_allclose([float(each) for _, each in shown], best.values.detach(), 6e-3)
    for place in (0, 2):
        page.all("#labels button")[place].click()
        page.settle()
        (gradient,) = torch.autograd.grad(scores[best.indices[place]], x, retain_graph=True)
        heat, brightness = gradient.abs().amax(0), page.picture("gradient-picture").sum(-1)
        assert np.corrcoef(heat.ravel(), brightness.ravel())[0, 1] > 0.9
        assert labels[best.indices[place]] in page["gradient-facts"].text
    assert "conv2d + relu" in page["step-rows"].text and "steps in" in page["steps-total"].text
    assert page.all("#labels img, #steps img, figcaption img, #stored *") == []
    page.photograph("model")


@pytest.mark.parametrize("x", ["-a=b;'$(touch run)' <b>", "a '$(touch run)' <b>", "__proto__"])
def test_a_models_snippets_keep_its_names_as_text(page, x):
    photo, config = encoded(noise(28, 28, 3)), json.dumps({"inputs": {x: {}}}).encode()
    model = ("net.onnx", "", classifier(WEIGHT, x, MARKUP + "!"))
    page.drop(model, ("config.json", "application/json", config), ("a b.png", "image/png", photo))
    assert page.errors() == {} and page["gradient-picture"].is_displayed()
    best = int(page.all("#labels button")[0].get_attribute("value"))
    for language in LANGUAGES:
        printed = page.run_snippet(language, "a b.png", photo).replace("'", '"').replace(" ", "")
        if language == "convctl" and x.startswith("-"):
            assert page["snippet"].text.startswith("#") and printed == ""
        else:
            assert f'[[{{"index":{best},' in printed, language


def test_models_that_give_pictures(page, own_daemon):
    """It has a whole image and a map of classes, and its weights are external."""
    weight = np.float32([[0, 0, 1], [0, 1, 0], [1, 0, 0]]).reshape(3, 3, 1, 1)
    nodes = [
        onnx_file.node("Conv", ["x", "w"], "swapped"),
        onnx_file.node("Concat", ["x", "x"], MARKUP, axis=1),
    ]
    free = ["n", 3, "h", "w"]
    outputs = [onnx_file.port("swapped", free), onnx_file.port(MARKUP, ["n", 6, "h", "w"])]
    stored = [onnx_file.tensor("w", weight, location="net.onnx.data")]
    model = onnx_file.model(nodes, [onnx_file.port("x", free)], outputs, stored)
    kept = own_daemon.request("PUT", "/v1/bundles/net", {"inputs": {"kept": [1]}})
    photo = noise(20, 30, 3)
    page.drop(("photo.png", "image/png", encoded(photo)))
    page.drop(("net.onnx", "", model), ("net.onnx.data", "", weight.tobytes()))
    assert page["stored"].text.endswith("as net-2.")
    assert own_daemon.get("/v1/bundles/net").headers["ETag"] == kept.json()["etag"]
    page.click("store")
    np.testing.assert_array_equal(page.picture("output-picture"), photo[..., ::-1])
    result = page.saved()
    for language in LANGUAGES:
        assert page.run_snippet(language, "photo.png", encoded(photo)) == result, language

    page.fill(outputs=MARKUP)
    colours = page.picture("output-picture")
    found = [np.unique(colours[photo.argmax(-1) == channel], axis=0) for channel in range(3)]
    assert len(np.unique(np.concatenate(found), axis=0)) == sum(map(len, found)) == 3
    assert np.load(io.BytesIO(page.saved())).shape == (1, 6, 20, 30)


def test_a_model_that_cannot_run_is_refused_in_the_daemons_words(page, own_daemon):
    ports = [onnx_file.port("x", [1])], [onnx_file.port("y", [1])]
    page.drop(("odd.onnx", "", onnx_file.model([onnx_file.node("Cosh", ["x"], "y")], *ports)))
    assert "Cosh" in page.errors()["source-error"]
    assert own_daemon.get("/v1/bundles").json()["bundles"] == []


def test_it_works_by_keyboard(page):
    controls = "source open op preset filter stride padding padding_mode dilation normalize"
    controls += " with-gradient wipe actual-size save as-curl save-input copy"
    order = [page.press(Keys.TAB) for _ in range(len(controls.split()) + 1)]
    assert order[1:] == controls.split()
    page.press(Keys.ENTER)
    page.wait(lambda: page["copied"].text == "Copied")
    copied = page["snippet"].text
    page["filter"].send_keys(Keys.CONTROL, "av")
    assert page["filter"].get_attribute("value") == copied


def test_it_fits_a_phone(browser, start_daemon, tmp_path):
    page = Page(browser, start_daemon().url, tmp_path, width=360)
    page.fill(preset="Motion blur")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert page["output-picture"].size["width"] > 250
    page.photograph("phone")
    page.drop(("net.onnx", "", classifier(WEIGHT)))
    page.click("store")
    assert page["steps"].is_displayed()
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_it_asks_for_a_token_when_one_is_needed(browser, start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    daemon = start_daemon("--token-file", tmp_path / "tokens")
    daemon.request("PUT", "/v1/bundles/net", classifier(WEIGHT), {"Authorization": "Bearer sesame"})
    page = Page(browser, daemon.url, tmp_path)
    assert page["token"].is_displayed() and page.errors() == {}
    page.press("wrong", Keys.ENTER)
    page.wait(page.errors)
    assert page.errors().keys() == {"token-error"}
    page.photograph("token")
    page.fill(token="sesame" + Keys.ENTER)
    assert not page["token"].is_displayed() and page.errors() == {}
    assert Select(page["op"]).options[-1].text == "net"
    assert "$CONVD_TOKEN" in page["snippet"].text
    assert not any("sesame" in page.snippet(language) for language in LANGUAGES)
