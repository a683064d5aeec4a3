"""The report as a browser renders it."""

import shutil
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import sync_playwright

import hopper_spark
from hopper_spark.records import from_dict
from hopper_spark.reporting.html_report import render_report
from hopper_spark.results.run import RunResult
from tests.support.contract_models import Tier, train_classifiers, train_multilabel_classifiers
from tests.support.corpus import WORDS, generate_tweets, write_csv
from tests.support.multilabel import TAGS, generate_tagged_tweets, write_tagged_jsonl

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
VIEWPORTS = [{"width": 390, "height": 800}, {"width": 1200, "height": 800}]
# Text that a browser would run, and that matplotlib would parse as an invalid formula.
MARKUP_TEXT = "<script>document.title='x'</script>$a^$"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=OFFLINE_FLAGS)


def open_report(browser, run_directory):
    """Open a run's report, and check what must hold for every report."""
    page = browser.new_page(offline=True)
    requests = []
    console_messages = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(Path(run_directory, "report.html").as_uri())

    assert [url for url in requests if url.startswith("http")] == []
    assert console_messages == []
    assert page.title() == "Hopper run"
    assert page.locator("script, b").count() == 0
    for viewport in VIEWPORTS:
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    for svg in page.locator("svg").all():
        assert svg.bounding_box()["height"] > 40
    return page


def read_rows(page, selector):
    """Return the cells of each table row below `selector` as text."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{selector} tr").evaluate_all(script)


def test_classifier_report_has_every_section(browser, tmp_path_factory):
    record = train_classifiers(Tier.INTEGRATION, tmp_path_factory)

    page = open_report(browser, record["run"])

    section_ids = page.locator("section[id]").evaluate_all("all => all.map(section => section.id)")
    assert [section_id for section_id in section_ids if section_id != "warnings"] == [
        "classes",
        "pairs",
        "models",
        "confidence",
        "coverage",
        "confusion",
        "other-models",
        "data",
        "terms",
        "mistakes",
    ]
    best = record["models"][record["best"]]
    per_class = best.get("test", best["validation"])["per_class"]
    labels = page.locator("#classes td:first-child").all_text_contents()
    assert [per_class[label]["f1"] for label in labels] == sorted(
        metrics["f1"] for metrics in per_class.values()
    )
    seconds = page.locator(".leaderboard td:nth-last-child(3)").all_text_contents()
    assert seconds == [
        f"{record['models'][name]['training_seconds']:.1f}" for name in record["ranking"]
    ]
    assert page.locator(".leaderboard tr").count() == len(record["models"]) + 1
    assert "😢" in page.locator("svg text").all_text_contents()
    assert "95% interval of the lead" in page.inner_text("body")
    top_terms = page.locator(".text-table tr", has_text="anger").first.inner_text()
    assert len(set(top_terms.split()) & set(WORDS[15:30])) >= 5
    plotted_names = page.locator("svg[aria-label*='confidence intervals'] text").all_text_contents()
    assert "svm" in plotted_names
    assert "most_frequent" not in plotted_names


def test_multilabel_report_has_its_metrics_and_thresholds(browser, tmp_path_factory):
    record = train_multilabel_classifiers(Tier.INTEGRATION, tmp_path_factory)

    page = open_report(browser, record["run"])

    best = record["models"][record["best"]]
    header, best_row = read_rows(page, ".leaderboard")[:2]
    assert header[5:8] == ["test macro F1", "test micro F1", "test precision at 1"]
    assert best_row[5:8] == [
        f"{100 * best['test'][metric]:.2f}" for metric in ("macro_f1", "micro_f1", "precision_at_1")
    ]
    for model in record["models"].values():
        for metrics in (model["validation"], model["test"]):
            assert metrics["interval"][0] <= metrics["macro_f1"] <= metrics["interval"][1]
    for difference in (record["lead"]["validation"], record["lead"]["test"]):
        assert difference["interval"][0] <= difference["gain"] <= difference["interval"][1]
    per_class = best["test"]["per_class"]
    header, *rows = read_rows(page, "#classes")
    assert (header[0], header[-1]) == ("label", "threshold")
    assert [(row[0], row[-1]) for row in rows] == [
        (label, f"{100 * per_class[label]['threshold']:.1f}")
        for label in sorted(TAGS, key=lambda label: per_class[label]["f1"])
    ]
    assert page.locator("#pairs, #confidence, #coverage, #terms, #mistakes").count() == 5
    assert page.locator("#confusion, .heatmap").count() == 0
    for true_labels, predicted_label, *_ in read_rows(page, "#mistakes")[1:]:
        assert predicted_label not in true_labels.split(" \u00b7 ")


def test_multilabel_mistakes_show_a_missing_label_beside_the_true_ones(browser, tmp_path):
    rows = generate_tagged_tweets(600, labels=[MARKUP_TEXT, "second", "third"])
    rows[0] |= {"text": " ".join(WORDS[:15]), "label": []}
    rows[1] |= {"text": " ".join(WORDS[15:30]), "label": [MARKUP_TEXT, "third"]}
    config = {
        "data": {"train": write_tagged_jsonl(tmp_path / "train.jsonl", rows), "folds": 2},
        "models": {"svm": {"type": "fast_svm", "c": 0.3}},
    }
    record = hopper_spark.run(config, out=tmp_path / "run", executor="in_process", quiet=True)

    page = open_report(browser, record["run"])

    labels_by_id = {row[3]: row[:2] for row in read_rows(page, "#mistakes")}
    assert labels_by_id["0"] == ["(none)", MARKUP_TEXT]
    assert labels_by_id["1"] == [f"{MARKUP_TEXT} \u00b7 third", "second"]


def test_labels_that_occur_together_share_their_top_terms(browser, tmp_path):
    rows = generate_tagged_tweets(400, labels=["tag"])
    rows = [row | {"label": ["child", "parent"] if row["label"] else []} for row in rows]
    config = {
        "data": {"train": write_tagged_jsonl(tmp_path / "train.jsonl", rows), "folds": None},
        "models": {"nb": {"type": "naive_bayes", "features": {"words": 1, "chars": None}}},
    }
    record = hopper_spark.run(config, out=tmp_path / "run", executor="in_process", quiet=True)

    _, child_row, parent_row = read_rows(open_report(browser, record["run"]), "#terms")

    assert child_row[1] == parent_row[1]
    assert len(set(child_row[1].split()) & set(WORDS[:15])) >= 6


def test_detector_report_lists_thresholds(browser, detector_run):
    page = open_report(browser, detector_run["run"])

    assert page.locator("h2").all_text_contents() == ["Detectors"]
    assert page.inner_text(".headline") == f"The detector in use is {detector_run['best']}."
    assert page.locator(".numeric-table tr", has_text="lexicon").inner_text() == "lexicon\t0.500"


def test_error_message_of_a_failed_model_is_escaped(detector_run):
    result = from_dict(detector_run, RunResult)
    result = msgspec.structs.replace(result, failed={"broken": MARKUP_TEXT})

    html = render_report(result, None)

    assert "broken failed. &lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.parametrize("class_count", [2, 100])
def test_report_shows_any_number_of_classes_and_markup_as_text(browser, tmp_path, class_count):
    labels = [MARKUP_TEXT, *map(chr, range(0x1F600, 0x1F600 + class_count - 1))]
    rows = []
    for index, row in enumerate(generate_tweets(1500)):
        class_index = index % class_count
        class_words = f"{WORDS[class_index]} {WORDS[200 + class_index]}"
        text = f"{class_words} {row['text'][-20:]} {MARKUP_TEXT}"
        rows.append({"text": text, "label": labels[class_index], "lang": "es"})
    mislabelled_text = f"{WORDS[1]} {WORDS[1]} {WORDS[201]}"
    private_text = "4111 1111 1111 1111 user@example.com"
    rows[0] |= {"text": f"{mislabelled_text} {private_text}", "label": MARKUP_TEXT}
    config = {
        "data": {"train": write_csv(tmp_path / "train.csv", rows), "folds": 2},
        "models": {"svm": {"type": "fast_svm", "c": 0.3}},
        "target_precision": 0.9,
    }
    record = hopper_spark.run(config, out=tmp_path / "run", executor="in_process", quiet=True)

    page = open_report(browser, record["run"])

    assert page.locator("#classes td:first-child").count() == class_count
    assert page.locator("#classes td:first-child:visible").count() == min(class_count, 10)
    assert page.locator(".heatmap tr:visible").count() <= 21
    assert "target_precision 0.9 is reached" in page.inner_text(".target")
    assert "target" in page.locator("#coverage svg text").all_text_contents()
    assert page.locator("svg[aria-label='Training rows by language']").count() == 1
    assert f"{mislabelled_text} [number] [email]" in page.inner_text("#mistakes")
    assert "user@example.com" not in page.content()
