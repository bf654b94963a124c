# A tagger on an LSTM, over sequences of 32 tokens.
inputs:
  word: {classes: 943, sequence: true}
  label: {classes: 129, sequence: true}

data:
  train:
    - {format: synthetic, count: 2048, length: 32}

model:
  layers:
    - {op: embedding, in: word, units: 150}
    - {op: lstm, units: 300}
    - {op: dense, units: 129, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.0001}
training: {minibatch: 32, steps: 200}
