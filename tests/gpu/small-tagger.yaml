# Loops, attention on a cycle, computed lengths and carried state, small enough for the test doubles.
# The widths are odd, so a step's rows are not aligned.
seed: 2
device: gpu

inputs:
  word: {classes: 11, sequence: true}
  x: {shape: [1], sequence: true}
  tag: {classes: 5, sequence: true}

data:
  truncate: 3
  train:
    - {format: synthetic, count: 40, length: 5}

model:
  layers:
    - {op: embedding, in: word, units: 67}
    - {op: dropout, rate: 0.25, name: embedded}
    - {op: less, in: [x, 0.7], name: chosen}
    - {op: sequence_gather, in: [embedded, chosen], name: memory}
    - {op: past_value, in: state, shape: [67], like: word, name: before}
    - {op: sequence_attention, in: [before, memory], name: context}
    - {op: gru_cell, in: [context, before], units: 67, name: state}
    - {op: dense, units: 5, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, tag]}
learner: {type: sgd, rate: 0.1}
training: {minibatch: 18, steps: 4}
distributed: {workers: 2}
