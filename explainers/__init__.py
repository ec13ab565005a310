"""Explainer Lab: why a tabular model got this row wrong, and what would fix it.

>>> from explainers import Study
>>> study = Study.example("heart")
>>> worst = study.errors().index[0]
>>> list(study.explain(worst, "shap").to_frame())
['feature', 'value', 'weight']
"""

from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .study import Study

__all__ = ["InputError", "Study"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `explainer-lab --help` does not wait for scikit-learn.
    if name == "Study":
        from .study import Study

        return Study
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
