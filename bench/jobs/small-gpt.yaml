# A GPT of 5,293,568 parameters: four causal blocks of width 256, over sequences of 128 tokens.
inputs:
  word: {classes: 4096, sequence: true}
  label: {classes: 4096, sequence: true}
data:
  train: [{format: synthetic, count: 1024, length: 128}]
model:
  layers:
    - {op: embedding, in: word, units: 256}
    - {op: learned_positions, steps: 128}
    - {op: transformer_block, heads: 4, causal: true, repeat: 4}
    - {op: layer_norm}
    - {op: dense, units: 4096, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adamw, rate: 0.0001}
training: {minibatch: 16, steps: 20}
