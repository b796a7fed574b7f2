"""The main flows in Chromium, under a Content-Security-Policy that allows nothing inline."""

from playwright.sync_api import expect

from django_async_background import control, enqueue_many
from django_async_background.core.jobs import Progress
from django_async_background.store.queries.claims import save_progress
from django_async_background.store.selection import get_store
from tests.dashboard.tasks import greet

from .pages import EDIT, INTERVAL, JOBS, PAGES, ROOT, SCHEDULES, follow, refresh


def test_failed_jobs_are_retried_from_the_admins_index(page, fake_worker):
    worker = fake_worker()
    enqueue_many(greet, [()] * 3)
    worker.fail(ValueError("broken"), count=3)
    page.goto("/operations/")
    page.get_by_role("link", name="Dashboard").click()
    follow(page, "Failed 3")
    page.get_by_label("Select page").check()
    page.locator("input[name=id]").first.uncheck()
    page.get_by_role("button", name="Retry", exact=True).click()
    page.get_by_role("button", name="Yes").click()
    expect(page.get_by_text("Retried 2 jobs.")).to_be_visible()
    assert control.counts()["ready"] == 2


def test_a_refresh_keeps_scroll_focus_typing_and_selection(page):
    jobs = enqueue_many(greet, [()] * 40)
    page.goto(f"{JOBS}?state=queued")
    page.get_by_label("Search").fill("half typed")
    link = page.locator(f"tr[data-key='{jobs[30].id}'] a")
    link.focus()
    scroll = page.evaluate("scrollY")
    added = greet.enqueue()
    refresh(page, page.get_by_text(added.id))
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scroll > 0

    page.keyboard.press("Shift+Tab")
    control.cancel(jobs[30])
    refresh(page, page.get_by_role("link", name="Cancelled 1"))
    page.keyboard.press("Space")
    page.get_by_label("Search").focus()
    control.cancel(jobs[31])
    refresh(page, page.get_by_role("link", name="Cancelled 2"))
    expect(page.locator("input[name=id]:checked")).to_have_value(jobs[30].id)
    expect(page.get_by_label("Search")).to_have_value("half typed")


def test_progress_is_live_and_an_open_traceback_stays_as_it_was_left(page, fake_worker):
    worker = fake_worker()
    job = greet.enqueue()
    worker.fail(ValueError("broken"), count=1)
    control.retry(job)
    [running] = worker.claim(1)
    page.goto(f"{JOBS}{job.id}/")
    page.get_by_text("builtins.ValueError").click()
    save_progress(get_store(), running, Progress(3, 10, "pages"))
    refresh(page, page.get_by_text("3 / 10 · pages"))
    expect(page.get_by_text("ValueError: broken")).to_be_visible()


def test_refreshing_stops_while_hidden_or_turned_off_and_reports_a_failure(page):
    page.goto(ROOT)
    page.evaluate("() => { const real = fetch; window.calls = 0; fetch = (...all) => (calls++, real(...all)) }")
    set_hidden = """value => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.clock.run_for(5 * INTERVAL)
    page.evaluate(set_hidden, False)
    page.get_by_role("button", name="Live").click()
    page.clock.run_for(5 * INTERVAL)
    assert page.evaluate("calls") == 0

    page.get_by_role("button", name="Live").click()
    greet.enqueue()
    refresh(page, page.get_by_role("link", name="Queued 1"))
    page.context.clear_cookies()
    refresh(page, page.get_by_text("your login has expired"))


def test_a_schedule_is_added_and_paused_by_keyboard(page):
    page.goto(SCHEDULES)
    page.get_by_role("link", name="Add schedule").press("Enter")
    page.get_by_label("Name").fill("digest")
    page.get_by_label("Every").fill("5m")
    page.keyboard.press("Enter")
    page.locator("tr[data-key=digest]").get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_text("Paused the schedule “digest”.")).to_be_visible()


def test_every_page_fits_a_phone(page, fake_worker):
    worker = fake_worker()
    job = greet.using(queue_name="q" * 100).enqueue("long" * 200)
    worker.fail(ValueError("long" * 200), count=1)
    page.set_viewport_size({"width": 360, "height": 700})
    for address in [*PAGES, EDIT, f"{JOBS}{job.id}/"]:
        page.goto(address)
        assert (
            max(page.locator(".dab *").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)"))
            <= 360
        ), address
