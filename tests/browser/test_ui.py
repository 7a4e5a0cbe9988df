"""The web UI, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api_client import BATCH_PATH, STREAM_PATH
from tests.support.browser import visit_view, wait_until_loaded
from tests.support.factories import (
    format_minute,
    generate_id,
    get_lab_path,
    get_snapshot_path,
    make_column_lineage,
    make_dataset,
    make_facet,
    make_job_run_event,
    make_lab_event,
    make_run_event,
)

MARKUP = "<img src=x onerror=alert(1)></bdi><script>alert(1)</script>&amp;\"'"


@pytest.fixture(scope="module")
def demo_api(stack):
    api = stack.create_workspace()
    stack.run_cli("demo", *api.cli_flags)
    return api


def locate_node(page, name):
    return page.get_by_role("button", name=re.compile(rf"^\w+ {re.escape(name)} in "))


def get_node_names(page):
    return sorted(
        title.split()[1] for title in wait_until_loaded(page).locator(".node title").all_text_contents()
    )


def test_token_sign_in_shows_onboarding_until_first_event(stack, api, open_page):
    page = open_page()
    page.goto(stack.url)
    for token in (api.token[:-2], api.token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        if token != api.token:
            expect(page.get_by_role("alert")).to_contain_text("not valid")
    expect(page.locator("h1")).to_have_text("Send a first event")
    assert page.evaluate("document.cookie + JSON.stringify(localStorage)").count("ey") == 0

    api.deliver(page.locator("pre").first.inner_text().partition("-d '")[2].rstrip("'").encode())
    expect(page.get_by_role("link", name="first_job")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_sign_in_link_is_single_use(stack, open_page):
    link, first_page, second_page = stack.run_cli("link").stdout.strip(), open_page(), open_page()
    first_page.goto(link)
    expect(first_page.get_by_label("Workspace")).to_have_value("default")
    assert "#" not in first_page.url
    second_page.goto(link)
    expect(second_page.get_by_role("alert")).to_contain_text("has been used")


def test_keyboard_navigates_from_search_to_failed_run(demo_api, open_page):
    page = visit_view(open_page(demo_api), "")
    page.keyboard.type("/raw.ORDERS")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="analytics.raw.orders")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("analytics.raw.orders")
    expect(page.locator("h1")).to_be_focused()
    for expected_text in ("team:platform", "placed_at", "voucher", "extract_shop.copy_orders"):
        expect(page.locator("main")).to_contain_text(expected_text)

    failed_run = demo_api.read("/v1/runs", state="FAIL")["data"][0]
    visit_view(page, "runs").get_by_label("Namespace").fill("unknown")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No run matches.")
    visit_view(page, "runs").get_by_label("State").select_option("FAIL")
    expect(page.locator("tbody tr")).to_have_count(demo_api.count("/v1/runs", state="FAIL"))
    page.locator("tbody a").first.press("Enter")
    expect(page.locator(".notice")).to_have_text(failed_run["errorMessage"])
    page.get_by_title(failed_run["parentRunId"]).press("Enter")
    child_count = demo_api.read(f"/v1/runs/{failed_run['parentRunId']}")["childCount"]
    expect(page.locator(".timeline .track")).to_have_count(child_count)
    expect(page.locator(".timeline")).to_contain_text("Failed")
    page.go_back()
    expect(page.locator("h1")).to_have_text(failed_run["job"]["name"])


def test_graph_view_is_interactive_and_restored_from_url(api, open_page):
    def make_table(name, **sources):
        return make_dataset(
            name, schema=make_facet(fields=[{"name": "x"}]), columnLineage=make_column_lineage(**sources)
        )

    events = [
        make_job_run_event("one", ["a"], [make_table("b", x=["a.x"])], minute=1),
        make_job_run_event("two", ["b", "old"], ["c"], minute=2, event_type="FAIL"),
        make_job_run_event("two", ["b"], [make_table("c", x=["b.x"])], minute=60),
        make_job_run_event("three", ["c"], ["d"], minute=70, event_type="START"),
    ]
    api.deliver(events, BATCH_PATH)
    page = visit_view(open_page(api), "graph", namespace="db", name="b", depth=1)
    assert get_node_names(page) == ["a", "b", "c", "one", "two"]
    x_positions = [locate_node(page, name).bounding_box()["x"] for name in ("a", "one", "b", "two", "c")]
    assert x_positions == sorted(set(x_positions))

    locate_node(page, "b").focus()
    for key in ("ArrowRight", "ArrowRight", "e"):
        page.keyboard.press(key)
    expect(locate_node(page, "three")).to_contain_text("Running")
    expect(locate_node(page, "c")).to_be_focused()
    locate_node(page, "b").click()
    page.locator(".columns button").click()
    expect(page.locator(".node.on-path")).to_have_count(5)
    page.reload()
    assert get_node_names(page) == ["a", "b", "c", "d", "old", "one", "three", "two"]
    assert page.locator(".node.on-path.dataset .below").all_text_contents() == ["x"] * 3
    expect(page.locator(".panel")).to_be_visible()

    initial_box = locate_node(page, "b").bounding_box()
    page.mouse.move(600, 700)
    page.mouse.down()
    page.mouse.move(640, 680)
    page.mouse.up()
    assert locate_node(page, "b").bounding_box()["x"] == pytest.approx(initial_box["x"] + 40)
    page.mouse.wheel(0, 300)
    expect(page.locator(".panel")).to_be_visible()
    page.get_by_label("Zoom out").click()
    assert locate_node(page, "b").bounding_box()["width"] < initial_box["width"]

    visit_view(page, "graph", namespace="db", name="c").get_by_label("Direction").select_option("upstream")
    expect(locate_node(page, "three")).to_have_count(0)
    expect(locate_node(page, "two")).to_contain_text("Complete")
    page.get_by_label("Go back in time").fill("0")
    expect(page.locator(".node")).to_have_count(1)
    assert "old" in get_node_names(visit_view(page, "graph", namespace="db", name="c", at=format_minute(30)))
    expect(locate_node(page, "two")).to_contain_text("Failed")
    assert "old" not in get_node_names(
        visit_view(page, "graph", namespace="db", name="c", at=format_minute(65))
    )


def test_graph_of_500_nodes_opens_at_readable_zoom(api, open_page):
    api.deliver(
        [make_job_run_event(f"job{n}", [f"t{n // 3}", f"t{n // 4}"], [f"t{n}"]) for n in range(1, 251)],
        BATCH_PATH,
    )
    page = visit_view(open_page(api), "graph", namespace="db", name="t0", depth=10)
    expect(page.locator(".node")).to_have_count(501)
    expect(locate_node(page, "t0")).to_be_in_viewport(ratio=0.9)
    assert locate_node(page, "t0").bounding_box()["width"] > 90
    page.get_by_role("button", name="Fit").click()
    expect(locate_node(page, "t250")).to_be_in_viewport()


def test_live_feed_filters_and_loses_no_events_while_paused(api, open_page):
    api.deliver([make_job_run_event(f"early{index}") for index in range(60)], BATCH_PATH)
    page = visit_view(open_page(api), "live")
    event_rows = page.locator(".event")
    expect(page.get_by_role("status")).to_have_text("Live")
    api.deliver(make_job_run_event("first"))
    expect(event_rows).to_have_count(51)
    # Once the browser has aborted the stream request, no later event can reach the page.
    with page.expect_event("requestfailed", lambda request: STREAM_PATH in request.url):
        page.get_by_role("button", name="Pause").click()
    api.deliver([make_job_run_event("second"), make_job_run_event("third")], BATCH_PATH)
    expect(page.get_by_role("status")).to_have_text("Paused")
    expect(event_rows.first).to_contain_text("first")
    page.get_by_role("button", name="Resume").click()
    expect(event_rows).to_have_count(53)

    page.get_by_label("Contains").fill("SECOND")
    page.keyboard.press("Enter")
    expect(event_rows).to_have_count(1)
    api.deliver([make_job_run_event("other"), make_job_run_event("second again")], BATCH_PATH)
    expect(event_rows).to_have_count(2)
    expect(event_rows.first).to_contain_text("second again")


def test_rejected_delivery_highlights_error_and_can_be_resubmitted(stack, api, open_page):
    api.deliver([make_run_event(), make_run_event(eventTime="2026-03-04T05:06:07")], BATCH_PATH)
    page = visit_view(open_page(api), "deliveries")
    expect(page.locator("tbody tr").first).to_contain_text("has no time zone")
    page.locator("tbody a").first.click()
    page.get_by_role("button", name="Show what was sent").click()
    expect(page.locator("mark")).to_contain_text('"eventTime": "2026-03-04T05:06:07"')

    viewer_page = open_page(stack.create_member(api.workspace, "viewer"))
    viewer_page.goto(page.url)
    expect(viewer_page.locator("main")).to_contain_text("only an administrator")
    expect(viewer_page.locator("main button")).to_have_count(0)

    stack.run_cli("workspace", "update", api.workspace, "--lenient")
    page.get_by_role("button", name="Resubmit").click()
    expect(page.locator(".facts")).to_contain_text("Projected")
    assert api.count() == 2


def test_well_shows_sources_and_targets_across_runs(demo_api, open_page):
    page = visit_view(open_page(demo_api), "lab")
    page.get_by_role("link", name="Serial dilution").click()
    page.get_by_label("plate:A1", exact=True).focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)

    def get_well_titles(role):
        return sorted(well.get_attribute("title") for well in page.locator(f"button[data-role={role}]").all())

    expect(page.get_by_role("heading", name="plate:B2")).to_be_visible()
    assert (get_well_titles("source"), get_well_titles("target")) == (
        ["buffer:A1", "plate:B1", "samples:B1"],
        ["plate:B3", "plate:B4"],
    )
    page.get_by_role("link", name=re.compile(r"ASY-\d+:B2")).click()
    expect(page.locator("h1")).to_have_text("Fluorescence assay")
    expect(page.locator("button[data-role=chosen]")).to_have_attribute("title", "assay:B2")


@pytest.mark.parametrize(("width", "color_scheme"), [(1366, "light"), (375, "dark")])
def test_markup_in_names_is_escaped_and_no_view_overflows(api, open_page, width, color_scheme):
    run_id, child_run_id, lab_run_id, qualified_name = (
        generate_id(),
        generate_id(),
        generate_id(),
        {"namespace": MARKUP, "name": MARKUP},
    )
    facets = {
        "documentation": make_facet(description=MARKUP),
        "ownership": make_facet(owners=[{"name": MARKUP}]),
    }
    facets |= {
        "tags": make_facet(tags=[{"key": MARKUP, "value": MARKUP}]),
        MARKUP: make_facet(**{MARKUP: MARKUP}),
    }
    output = make_dataset(
        MARKUP,
        MARKUP,
        schema=make_facet(fields=[{"name": MARKUP, "type": MARKUP, "description": MARKUP}]),
        dataQualityAssertions=make_facet(
            assertions=[{"assertion": MARKUP, "column": MARKUP, "success": False}]
        ),
        **facets,
    )
    job = qualified_name | {"facets": facets | {"sql": make_facet(query=MARKUP)}}
    error_facet = make_facet(message=MARKUP, programmingLanguage=MARKUP, stackTrace=MARKUP)
    events = [
        make_run_event(
            run_id, job=job, outputs=[output], eventType="FAIL", run_facets={"errorMessage": error_facet}
        ),
        make_run_event(
            child_run_id,
            job=job,
            inputs=[make_dataset("x" * 5_000)],
            run_facets={"parent": make_facet(run={"runId": run_id}, job=qualified_name)},
        ),
        make_run_event(inputs=[{MARKUP: MARKUP}]),
    ]
    delivery_id = api.deliver(events, BATCH_PATH, provider_key=MARKUP)["delivery_id"]
    api.deliver(
        make_lab_event(operation=MARKUP, inputs={"entity_id": f"{MARKUP}:A1"}, outputs={"entity_id": MARKUP}),
        get_lab_path(lab_run_id),
    )
    api.deliver(
        {"protocol": MARKUP, "labware_context": {MARKUP: {"barcode": MARKUP}}},
        get_snapshot_path(lab_run_id),
        method="PUT",
    )
    views = dict.fromkeys(("", "datasets", "jobs", "runs", "lab", "live", "deliveries"), {}) | {  # noqa: RUF024
        "search": {"q": MARKUP},
        "dataset": qualified_name,
        "job": qualified_name,
        "run": {"id": run_id},
        "graph": qualified_name | {"column": MARKUP},
        "delivery": {"id": delivery_id},
        "plate": {"run": lab_run_id, "well": f"{MARKUP}:A1"},
    }

    page = open_page(api, viewport={"width": width, "height": 800}, color_scheme=color_scheme)
    for view, parameters in views.items():
        visit_view(page, view, **parameters)
        if view == "graph":
            page.locator(".node.start").click()
        elif view == "delivery":
            page.get_by_role("button", name="Show what was sent").click()
        page.locator("details").evaluate_all("all => all.forEach((details) => (details.open = true))")
        expect(wait_until_loaded(page).locator("main")).to_contain_text(MARKUP[:28])
        assert page.locator("main :is(img, script), [role=alert]").count() == 0, view
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
    brightness = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (brightness > 128) == (color_scheme == "light")
    assert "default-src 'none'; script-src 'self';" in page.reload().headers["content-security-policy"]
