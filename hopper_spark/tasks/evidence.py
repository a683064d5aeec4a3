"""How far a model's probabilities are trusted on one text, instead of the class prior.

A text's probabilities are `weight * calibrated + (1 - weight) * prior`. The weight falls with the
text's fraction of known words, and with the number of rows that the calibration was fitted on.
"""

import msgspec
import numpy as np

from hopper_spark.featurization.known_words import SCRIPT_COUNT, WordStatistics
from hopper_spark.kernels.jit import Array, kernel

HALF_WEIGHT_ROW_COUNT = 15  # The weight is 0.5 with this many held-out rows, and 0.98 with 100.
# A text gets the full weight unless its known fraction is below `ORDINARY_KNOWN_FRACTION`, and also
# below that of all but `UNUSUAL_ROW_FRACTION` of the held-out rows.
ORDINARY_KNOWN_FRACTION = 0.7
UNUSUAL_ROW_FRACTION = 0.02
RAMP_START_FACTOR = 0.7
MIN_LOG_LIKELIHOOD_GAIN = 5  # Over the prior: significant at about 0.1%.
CANDIDATE_WEIGHTS = np.linspace(0, 1, 11)
MIN_EVIDENCE_WEIGHT = 0.5  # Relative to `max_weight`. A text below it has no evidence.


class EvidenceWeighting(msgspec.Struct, frozen=True, kw_only=True):
    """The weight of the model as a function of a text's known fraction.

    Attributes:
        ramp: Two known fractions. The weight rises linearly from the first to the second.
        unknown_weights: The weight below the ramp, relative to `max_weight`, by script group.
        max_weight: The weight above the ramp.
    """

    ramp: tuple[float, float]
    unknown_weights: tuple[float, ...]
    max_weight: float

    def compute_weights(self, words: WordStatistics) -> Array:
        """Return the weight of the model for each text, from 0 to 1."""
        unknown_weights = np.array(self.unknown_weights, np.float64)
        return _compute_weights(*words, *self.ramp, unknown_weights, self.max_weight)

    def has_evidence(self, words: WordStatistics) -> Array:
        """Return whether enough of each text is known for it to pass a confidence threshold."""
        return self.compute_weights(words) >= MIN_EVIDENCE_WEIGHT * self.max_weight


FULL_WEIGHTING = EvidenceWeighting(
    ramp=(0.0, 1.0), unknown_weights=(1.0,) * SCRIPT_COUNT, max_weight=1.0
)


def fit_evidence_weighting(words: WordStatistics, likelihood_ratios: Array) -> EvidenceWeighting:
    """Fit the weighting on held-out rows.

    Args:
        words: The statistics of the rows.
        likelihood_ratios: For each row whose known fraction is 0, the calibrated probability of its
            true label divided by the prior of that label.
    """
    is_unknown = words.known_fractions == 0
    unknown_scripts = words.scripts[is_unknown]
    unknown_weights = tuple(
        _fit_unknown_weight(likelihood_ratios[unknown_scripts == script], int(row_count))
        for script, row_count in enumerate(np.bincount(words.scripts, minlength=SCRIPT_COUNT))
    )
    depends_on_words = np.take(unknown_weights, words.scripts) < MIN_EVIDENCE_WEIGHT
    fractions = words.known_fractions[depends_on_words & ~is_unknown]
    ramp_end = ORDINARY_KNOWN_FRACTION
    if len(fractions):
        ramp_end = min(ramp_end, float(np.quantile(fractions, UNUSUAL_ROW_FRACTION)))
    return EvidenceWeighting(
        ramp=(RAMP_START_FACTOR * ramp_end, ramp_end),
        unknown_weights=unknown_weights,
        max_weight=1 / (1 + (HALF_WEIGHT_ROW_COUNT / len(is_unknown)) ** 2),
    )


def _fit_unknown_weight(likelihood_ratios: Array, row_count: int) -> float:
    """Return 0, unless rows without a known word are common in a script, and are predicted well.

    That is the case for names, product codes and scripts without spaces, where most tokens are new
    and character n-grams are the evidence.
    """
    if len(likelihood_ratios) < UNUSUAL_ROW_FRACTION * row_count:
        return 0.0
    with np.errstate(divide="ignore"):
        gains = np.log1p(np.outer(CANDIDATE_WEIGHTS, likelihood_ratios - 1)).sum(axis=1)
    if gains.max() < MIN_LOG_LIKELIHOOD_GAIN:
        return 0.0
    return float(CANDIDATE_WEIGHTS[gains.argmax()])


@kernel
def _compute_weights(
    known_fractions: Array,
    scripts: Array,
    ramp_start: float,
    ramp_end: float,
    unknown_weights: Array,
    max_weight: float,
) -> Array:
    weights = np.empty(len(scripts), np.float64)
    for row in range(len(scripts)):
        position = min(max((known_fractions[row] - ramp_start) / (ramp_end - ramp_start), 0), 1)
        weights[row] = max_weight * (position + (1 - position) * unknown_weights[scripts[row]])
    return weights
