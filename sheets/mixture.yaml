# Add the dataset with long documents, such as articles or source files: the experts learn within a document.
# `beats` tests by document, so give it enough --rows for the panel and each slice to hold dozens of them.
format: 1
name: mixture
question: Do a pointer, a cache and classes of tokens save bits over Kneser-Ney of the same order, on documents that nobody has seen?
trainer: ngram
dataset: text
config:
  order: 5
arms:
  kneser_ney: {experts: []}
  mixture: {experts: [pointer, cache]}
seeds: {draw: 2}
controls: [kneser_ney]
bars:
  fewer_bits: beats(kneser_ney, bits)
fresh:
  fewer_bits: beats(kneser_ney, bits)
outcomes:
  - {label: saves_a_fifth, when: bits <= 0.8 * kneser_ney.bits}
  - {label: saves_a_tenth, when: bits <= 0.9 * kneser_ney.bits}
  - {label: saves_less, when: bits > 0.9 * kneser_ney.bits}
cost: {gpu_minutes: 0.1, usd: 0.01}
decides:
  keep: The mixture is the model to beat on this text.
  negative: Kneser-Ney stays the model to beat on this text.
