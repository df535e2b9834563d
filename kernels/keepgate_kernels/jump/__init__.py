"""The jump rule of the discrete trainer: each move is judged on all the training rows."""
