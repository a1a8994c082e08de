"""Convert ONNX models exactly for SAS Viya's deepLearn, then load, score and check them there."""

from lamina import dlpy
from lamina._batch import BatchEntry, BatchReport, batch
from lamina._check import Check, LayerCheck, check
from lamina._convert import Summary, convert
from lamina._deploy import deploy
from lamina._errors import (
    LaminaError,
    Obstacle,
    RefusedError,
    SelfCheckError,
    ServerError,
    VerificationError,
)
from lamina._export import export
from lamina._fit import fit_pictures
from lamina._model import Deployment
from lamina._probe import probe
from lamina._run import run
from lamina._score import score
from lamina._train import Training, astore, train

__version__ = "0.3.0"

__all__ = [
    "BatchEntry",
    "BatchReport",
    "Check",
    "Deployment",
    "LaminaError",
    "LayerCheck",
    "Obstacle",
    "RefusedError",
    "SelfCheckError",
    "ServerError",
    "Summary",
    "Training",
    "VerificationError",
    "astore",
    "batch",
    "check",
    "convert",
    "deploy",
    "dlpy",
    "export",
    "fit_pictures",
    "probe",
    "run",
    "score",
    "train",
]
