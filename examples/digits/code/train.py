"""Fit a random forest to the training table."""

import joblib
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from keepgate.trainer import current

run = current()
inputs = pd.read_parquet(run.training)
labels = inputs.pop("target")
forest = RandomForestClassifier(random_state=run.seed, **run.config).fit(inputs, labels)
joblib.dump(forest, run.outputs / "forest.joblib")
