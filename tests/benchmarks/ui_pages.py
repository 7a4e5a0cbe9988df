"""Load time of each UI page in Chromium, from navigation start to first render."""

import statistics
from urllib.parse import urlencode

from tests.support.browser import create_signed_in_context, find_chromium, run_chromium, wait_until_loaded

_RECORD_RENDER_TIME = """
window.drawn = new Promise((resolve) =>
  new MutationObserver(() => {
    const painted = () => resolve(performance.now());
    if (document.querySelector("main h1")) requestAnimationFrame(() => setTimeout(painted));
  }).observe(document, { childList: true, subtree: true }),
);
"""


def time_ui_pages(stack, api, workload, job_count):
    if not find_chromium():
        return {}
    times_by_view = {}
    with run_chromium() as browser:
        page = create_signed_in_context(browser, stack.url, api.token).new_page()
        page.add_init_script(_RECORD_RENDER_TIME)
        for _ in range(5):
            job_index = workload.pick_middle_job(job_count)
            views = dict.fromkeys(("", "datasets", "jobs", "runs", "live", "deliveries"), ())
            views |= {
                "search": {"q": f"table_{job_index}"},
                "dataset": workload.get_table(job_index),
                "job": workload.get_job(job_index),
                "run": {"id": workload.rng.choice(workload.run_ids)},
                "graph": workload.get_table(job_index),
            }
            for view, parameters in views.items():
                page.goto(f"./{view}?{urlencode(parameters)}")
                times_by_view.setdefault(view or "overview", []).append(page.evaluate("drawn"))
                assert not wait_until_loaded(page).get_by_role("alert").count(), view
    return {f"Page `{view}`, ms": statistics.median(times) for view, times in times_by_view.items()}
