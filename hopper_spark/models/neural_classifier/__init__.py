"""The neural classifiers: `mlp`, and the LSTMs on characters or words.

Modules:
    settings: The settings of each type.
    model_type: Trains a classifier with `models.common.neural`.
    objective: The softmax and sigmoid losses, and the metrics of training.
    architectures: The Keras models. It is imported only in a rank process.
    encoders: Converts tokenized rows to the inputs of a net, in training and scoring.
    scorer, sequence_forward, lstm_kernels: The forward pass, in NumPy and Numba.
"""

from hopper_spark.models.neural_classifier.model_type import NeuralClassifierType
from hopper_spark.models.neural_classifier.scorer import NeuralScorer
from hopper_spark.models.neural_classifier.settings import SETTINGS_CLASSES

MODEL_TYPES = tuple(NeuralClassifierType(settings_class) for settings_class in SETTINGS_CLASSES)
SCORERS = (NeuralScorer,)
