"""The integer language model and its trainers. The design of the model is the UOR-R4 project's."""
