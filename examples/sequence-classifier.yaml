# One label for each sequence of words, from the last state of an LSTM.
# The data are in CNTK's repository, under Tests/EndToEndTests/Text/SequenceClassification/Data; set
# data.root to that. They have no test split.
seed: 1

inputs:
  words: {classes: 2000, sequence: true}
  label: {classes: 5}

data:
  train:
    - {format: ctf, path: Train.ctf, fields: {words: x, label: y}}

model:
  layers:
    - {op: embedding, in: words, units: 50}
    - {op: lstm, units: 25}
    - {op: sequence_last}
    - {op: dense, units: 5, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}

learner: {type: adam, rate: 0.01}
training: {minibatch: 48, epochs: 10}
distributed: {workers: 2}
