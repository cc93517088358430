"""A quantile regression forest: fitted by scikit-learn, evaluated from plain lists.

scikit-learn takes milliseconds to answer for one row, which the binding path cannot spare.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.model.arrays import Floats, Ints

TREES = 16
LEAF_EXAMPLES = 6
KEPT_PER_LEAF = 10

# Feature, threshold, left child, right child. A leaf has a feature below zero, and then the row
# of its outcomes in place of the left child.
Split = tuple[int, float, int, int]


@dataclass(frozen=True)
class Forest:
    trees: list[list[Split]]
    leaves: Floats  # a row of evenly spaced outcomes for each leaf

    @classmethod
    def fit(cls, features: Floats, outcomes: Floats) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor  # a second to import, so only when needed

        fitted = ExtraTreesRegressor(
            TREES, min_samples_leaf=LEAF_EXAMPLES, max_features=0.5, random_state=0
        ).fit(features, outcomes)
        trees, tables, first_row = [], [], 0
        for estimator, reached in zip(fitted.estimators_, fitted.apply(features).T, strict=True):
            tree = estimator.tree_
            leaves, table = _outcomes_by_leaf(reached, outcomes)
            left = tree.children_left.copy()
            left[leaves] = first_row + np.arange(len(leaves))
            columns = (tree.feature, tree.threshold, left, tree.children_right)
            trees.append(list(zip(*(column.tolist() for column in columns), strict=True)))
            tables.append(table)
            first_row += len(leaves)
        return cls(trees, np.concatenate(tables))

    def outcomes_like(self, features: Sequence[float]) -> Floats:
        """What became of the examples that share a leaf with these features, equally weighted."""
        rows = []
        for splits in self.trees:
            feature, threshold, left, right = splits[0]
            while feature >= 0:
                child = left if features[feature] <= threshold else right
                feature, threshold, left, right = splits[child]
            rows.append(left)
        return self.leaves.take(rows, axis=0).ravel()


def _outcomes_by_leaf(reached: Ints, outcomes: Floats) -> tuple[Ints, Floats]:
    order = np.lexsort((outcomes, reached))
    leaves, starts, sizes = np.unique(reached[order], return_index=True, return_counts=True)
    spaced = (np.arange(KEPT_PER_LEAF) + 0.5) / KEPT_PER_LEAF
    picks = starts[:, None] + (sizes[:, None] * spaced).astype(int)
    return leaves, outcomes[order][picks]
