"""A trainer that guesses one token, whatever the row. `test_new_trainer.py` adds it to the package."""
