"""`ui`, and the MLflow UI and the report in real Chromium. Screenshots go to pytest's temporary folder."""

import shutil
import signal
import socket
from urllib.parse import urlsplit
from urllib.request import urlopen

import psutil
import pytest

from fuzzy_rllib.report.publishing import write_report


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=chromium, args=[no_other_host])


@pytest.fixture
def page(browser):
    """Fails its test if anything asks for an address beyond this machine."""
    context, asked = browser.new_context(viewport={"width": 1500, "height": 950}), set()
    context.set_default_timeout(60_000)
    context.on("request", lambda request: asked.add(urlsplit(request.url).hostname))
    yield context.new_page()
    context.close()
    assert asked <= {"127.0.0.1", None}


def follow(page, name):
    with page.context.expect_page() as opened:
        page.get_by_role("link", name=name, exact=True).click()
    return opened.value


def test_a_newcomer_finds_everything_within_three_clicks(served, showcase, page, odd_name, tmp_path):
    from playwright.sync_api import expect

    page.goto(served.address)
    page.get_by_role("link", name=showcase.name, exact=True).click()
    expect(page.get_by_text("Winner: fuzzy/rules=4, seed 7 ·")).to_be_visible()
    expect(page.get_by_text(f"{odd_name} is worse than neural")).to_be_attached()

    runs = follow(page, "Scores and seeds")
    expect(runs.get_by_role("gridcell", name="493.5")).to_be_visible()
    row = runs.get_by_role("row").filter(has=runs.get_by_role("link", name="fuzzy/rules=1", exact=True))
    row.locator("button[data-component-id*='runnamecellrenderer']").click()
    expect(runs.get_by_role("link", name="of fuzzy/rules=1")).to_have_count(8)
    runs.screenshot(path=tmp_path / "runs.png")
    runs.close()

    report = follow(page, "Report")
    expect(report.frame_locator("iframe").get_by_role("heading", name="Verdict")).to_be_visible()
    report.screenshot(path=tmp_path / "report.png")
    report.close()

    best = follow(page, "Best run")
    expect(best.get_by_role("heading", name="seed 7 of fuzzy/rules=4")).to_be_visible()


def test_the_report_shows_every_figure_and_its_names_as_text(showcase, page, odd_name, tmp_path):
    page.set_content(showcase.experiment.artifacts(showcase.experiment.summary).read("report.html").decode())
    assert f"{odd_name} is worse than neural" in page.locator("#verdict").inner_text()
    assert page.locator("#verdict img").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 7
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").first.click()
    assert download.value.path().read_text("utf-8-sig").startswith("variant,condition,rules")
    page.screenshot(path=tmp_path / "phone.png")


def test_the_report_needs_only_the_servers_address(served, showcase, tmp_path):
    page = write_report(showcase.name, tmp_path / "report.html", tracking_uri=served.address)
    assert page.read_bytes() == showcase.experiment.artifacts(showcase.experiment.summary).read("report.html")


def test_ui_is_one_process_on_loopback_and_ctrl_c_ends_it(store, serve):
    with serve(store) as (process, address):
        assert b'"disable_ui_telemetry":true' in urlopen(f"{address}ajax-api/3.0/mlflow/ui-telemetry").read()
        server = psutil.Process(process.pid)
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
        assert not server.children()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_ui_names_a_busy_port(store, command):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        status, _, error = command("ui", "--port", port, *store.flags)
    assert (status, error) == (
        2,
        f"Error: Cannot listen on port {port} of 127.0.0.1: address already in use. Choose another with"
        " --port.\n",
    )
