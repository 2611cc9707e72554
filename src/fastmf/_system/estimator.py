"""scikit-learn's estimator protocol over a dataclass, without importing scikit-learn."""

import copy
import sys
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from sklearn.utils.metadata_routing import MetadataRequest


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


@dataclass(eq=False, repr=False)
class Estimator:
    """Subclasses are dataclasses whose fields are their parameters, checked in `fit`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
        vars(self).update(params)
        return self

    def _not_fitted(self) -> ValueError:
        """scikit-learn's own error if that is loaded, as it is for anyone who means to catch it."""
        kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return kind(f"this {type(self).__name__} is not fitted yet: call fit first")

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


class WeightedEstimator(Estimator):
    """One whose `fit` and `score` take `sample_weight`, which scikit-learn's metadata routing may pass on."""

    _metadata_request: "MetadataRequest"  # `clone` copies it by this name.

    def get_metadata_routing(self) -> "MetadataRequest":
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in (request.fit, request.score):  # Weights that were not asked about are an error.
            method.add_request(param="sample_weight", alias=None)
        return request

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        self._metadata_request = self.get_metadata_routing()
        self._metadata_request.fit.add_request(param="sample_weight", alias=sample_weight)
        return self

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        self._metadata_request = self.get_metadata_routing()
        self._metadata_request.score.add_request(param="sample_weight", alias=sample_weight)
        return self
