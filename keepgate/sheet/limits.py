"""What staging refuses as too large. Stored sheets are never held to these again."""

MAX_SHEET_BYTES = 256 * 1024
MAX_NESTING = 12
MAX_TEXT = 4000
MAX_NAME = 64
MAX_RUNS = 4096
MAX_SEED = 2**32 - 1
MAX_CHECKPOINTS = 1000
# Every arm gets its own copy of `config`, so the size that counts is the product.
MAX_SETTINGS_SIZE = 4 * 1024 * 1024
MAX_RULE_LENGTH = 2000
MAX_VALUE_BITS = 4096
# Terms of rules times the runs and checkpoints that they are worked out on: about a second of judging.
MAX_TERMS = 1_000_000
# What a rule counts for besides its terms, since its result is kept for every run.
RULE_TERMS = 7
MAX_PROBLEMS = 100
