# The same tagger on a cell written from primitives: an LSTM with peepholes, a projection and
# stabilizers.
inputs:
  word: {classes: 943, sequence: true}
  label: {classes: 129, sequence: true}

data:
  train:
    - {format: synthetic, count: 2048, length: 32}

model:
  layers:
    - {op: embedding, in: word, units: 150, name: x}
    - {op: past_value, in: h, shape: [128], name: h_before}
    - {op: past_value, in: c, shape: [256], name: c_before}
    - {op: stabilizer, in: h_before, name: hs}
    - {op: stabilizer, in: c_before, name: cs}
    - {op: dense, in: x, units: 256, name: input_x}
    - {op: dense, in: hs, units: 256, bias: false, name: input_h}
    - {op: parameter, shape: [256], name: input_peep}
    - {op: multiply, in: [input_peep, cs], name: input_c}
    - {op: add, in: [input_x, input_h, input_c]}
    - {op: sigmoid, name: input}
    - {op: dense, in: x, units: 256, name: forget_x}
    - {op: dense, in: hs, units: 256, bias: false, name: forget_h}
    - {op: parameter, shape: [256], name: forget_peep}
    - {op: multiply, in: [forget_peep, cs], name: forget_c}
    - {op: add, in: [forget_x, forget_h, forget_c]}
    - {op: sigmoid, name: forget}
    - {op: dense, in: x, units: 256, name: candidate_x}
    - {op: dense, in: hs, units: 256, bias: false, name: candidate_h}
    - {op: add, in: [candidate_x, candidate_h]}
    - {op: tanh, name: candidate}
    - {op: multiply, in: [forget, c_before], name: kept}
    - {op: multiply, in: [input, candidate], name: added}
    - {op: add, in: [kept, added], name: c}
    - {op: stabilizer, name: c_now}
    - {op: dense, in: x, units: 256, name: output_x}
    - {op: dense, in: hs, units: 256, bias: false, name: output_h}
    - {op: parameter, shape: [256], name: output_peep}
    - {op: multiply, in: [output_peep, c_now], name: output_c}
    - {op: add, in: [output_x, output_h, output_c]}
    - {op: sigmoid, name: output}
    - {op: tanh, in: c, name: squashed}
    - {op: multiply, in: [output, squashed]}
    - {op: stabilizer}
    - {op: dense, units: 128, bias: false, name: h}
    - {op: dense, units: 129, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.0001}
training: {minibatch: 32, steps: 200}
