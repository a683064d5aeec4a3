"""`hopper explain`: show how much each token contributes to a prediction."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import hopper_spark
from hopper_spark.cli.formatting import escape_separators
from hopper_spark.cli.text_input import add_text_arguments, read_text_batches

if TYPE_CHECKING:
    from hopper_spark.inference.explanation import ExplainedLabel, Explanation, LabelSetExplanation

SUMMARY = "show each token's contribution to a text's label"


def add_arguments(parser: ArgumentParser) -> None:
    add_text_arguments(parser)
    parser.add_argument(
        "--top", type=int, default=10, metavar="K", help="number of tokens to show (default: 10)"
    )


def run_command(arguments: Namespace) -> None:
    from hopper_spark.inference.explanation import Explanation, LabelSetExplanation
    from hopper_spark.records import from_dict

    model = hopper_spark.load(arguments.model, trust_pipeline=arguments.trust_pipeline)
    show_field_names = len(model.fields) > 1
    for texts in read_text_batches(arguments.texts, model.fields):
        for row in model.explain(texts, top=arguments.top).to_pylist():
            if row["prediction"] is None:
                print("no text")
            elif "labels" in row:
                _print_labels(from_dict(row, LabelSetExplanation), show_field_names)
            else:
                _print_class(from_dict(row, Explanation), show_field_names)
            print(flush=True)


def _print_class(explanation: Explanation, show_field_names: bool) -> None:
    print(
        f"{escape_separators(explanation.prediction)} ({explanation.confidence:.4f}) leads "
        f"{escape_separators(explanation.runner_up)} by {explanation.lead:.3f}; "
        f"{_describe_method(explanation)}"
    )
    _print_weights(explanation, show_field_names)


def _print_labels(explanation: LabelSetExplanation, show_field_names: bool) -> None:
    if not explanation.prediction:
        print("No label is predicted. The likeliest:")
    for item in explanation.labels:
        print(
            f"{escape_separators(item.label)} ({item.confidence:.4f}, threshold "
            f"{item.threshold:.4f}) scores {item.score:.3f}; {_describe_method(explanation)}"
        )
        _print_weights(item, show_field_names)


def _describe_method(explanation: Explanation | LabelSetExplanation) -> str:
    return "exact" if explanation.is_exact else "estimated by leaving each token out"


def _print_weights(explanation: Explanation | ExplainedLabel, show_field_names: bool) -> None:
    for token in explanation.tokens:
        field_suffix = f"  ({token.field})" if show_field_names else ""
        print(f"  {token.weight:+8.3f}  {escape_separators(token.token)}{field_suffix}")
    print(f"  {explanation.base:+8.3f}  (base)")
