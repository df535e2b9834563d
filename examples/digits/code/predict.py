"""Predict a class for each row of the inputs, which come with no label."""

import joblib
import pandas as pd

from keepgate.trainer import current

run = current()
forest = joblib.load(run.outputs / "forest.joblib")
pd.DataFrame({"prediction": forest.predict(pd.read_parquet(run.inputs))}).to_parquet(run.predictions)
