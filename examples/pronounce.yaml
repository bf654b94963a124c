# From a word's letters to its phonemes: a sequence-to-sequence model with attention. In training
# the decoder sees the true phoneme before; pronounce.c decodes with the trained model.
# The data are CMUDict (Carnegie Mellon University), as in CNTK's repository, under
# Examples/SequenceToSequence/CMUDict/Data; set data.root to that.
seed: 1

inputs: # their lengths differ, so each has an axis of its own
  letters: {classes: 69, sequence: letters}
  phonemes: {classes: 69, sequence: phonemes}

data:
  train:
    - {format: ctf, path: cmudict-0.7b.train-dev-1-21.ctf, fields: {letters: S0, phonemes: S1}}

model:
  layers:
    - {op: embedding, in: letters, units: 32}
    - {op: gru, units: 48, bidirectional: true, name: memory}
    - {op: sequence_first, name: start}

    - {op: sequence_slice, in: phonemes, begin: 1, name: target} # without the opening <s>
    - {op: embedding, units: 32, name: spoken}
    - {op: past_value, name: spoken_before}
    - {op: past_value, in: context, shape: [96], name: context_before}
    - {op: past_value, in: [state, start], shape: [96], name: state_before}
    - {op: concat, in: [spoken_before, context_before], name: news}
    - {op: gru_cell, in: [news, state_before], units: 96, name: state}
    - {op: sequence_attention, in: [state, memory], name: context}
    - {op: concat, in: [state, context]}
    - {op: dense, units: 69, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, target]}
metric: {op: classification_error, in: [scores, target]}

learner: {type: adam, rate: [0.01, 0.01, 0.01, 0.005, 0.005, 0.001]}
training: {minibatch: 32, epochs: 6}
distributed: {workers: 2}
