# Faults of transformers 5.27.1, and of vLLM 0.32.0 on a CPU, which a job excuses with `known: shipped`.
# A name in brackets is that of a reproducer: see docs/zoo-finds.md. A run with several faults is under one of them.

- reason: after right padding, generate gives new tokens the wrong positions (right-padding)
  upstream: https://github.com/huggingface/transformers/issues/48161
  engine: transformers
  shows:
    - {model: 'canary:cohere', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.211, pdea36: 4.93e-07, pc2c89: 0.0656, pc0a2f: 0.0479, pb9735: 0.144, p4ccf4: 0.15}}
    - {model: 'canary:deepseek-v3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.556, pdea36: 5.71e-07, pc2c89: 0.289, pc0a2f: 0.266, pb9735: 0.412, p4ccf4: 0.161}}
    - {model: 'canary:deepseek-v3-mla', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.344, pdea36: 5.11e-07, pc2c89: 0.247, pc0a2f: 0.229, pb9735: 0.344, p4ccf4: 0.231}}
    - {model: 'canary:falcon', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.279, pdea36: 4.46e-07, pc2c89: 0.222, pc0a2f: 0.184, pb9735: 0.304, p4ccf4: 0.266}}
    - {model: 'canary:falcon-grouped', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.316, pdea36: 3.78e-07, pc2c89: 0.211, pc0a2f: 0.145, pb9735: 0.216, p4ccf4: 0.157}}
    - {model: 'canary:gemma', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.405, pdea36: 6.29e-07, pc2c89: 0.258, pc0a2f: 0.217, pb9735: 0.347, p4ccf4: 0.245}}
    - {model: 'canary:gemma2', paths: [padded], precision: float32, kind: size, errors: {pb2646: 5.04e-07, pdea36: 4.63e-07, pc2c89: 6.27e-07, pc0a2f: 6.11e-07, pb9735: 5.64e-07, p4ccf4: 0.143}}
    - {model: 'canary:gemma2-softcap', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.259, pdea36: 4.46e-07, pc2c89: 0.154, pc0a2f: 0.133, pb9735: 0.207, p4ccf4: 0.145}}
    - {model: 'canary:gemma3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 3.97e-07, pdea36: 4.36e-07, pc2c89: 4.46e-07, pc0a2f: 4.55e-07, pb9735: 4.53e-07, p4ccf4: 0.0921}}
    - {model: 'canary:gemma4', paths: [padded], precision: float32, kind: size, errors: {pb2646: 6.1e-07, pdea36: 3.87e-07, pc2c89: 7.72e-07, pc0a2f: 7.54e-07, pb9735: 6.29e-07, p4ccf4: 0.186}}
    - {model: 'canary:gemma4-moe', paths: [padded], precision: float32, kind: size, errors: {pb2646: 5.07e-07, pdea36: 2.78e-07, pc2c89: 5.74e-07, pc0a2f: 5.87e-07, pb9735: 5.24e-07, p4ccf4: 0.159}}
    - {model: 'canary:gpt-neox', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.289, pdea36: 2.48e-07, pc2c89: 0.165, pc0a2f: 0.105, pb9735: 0.283, p4ccf4: 0.119}}
    - {model: 'canary:gpt-neox-sequential', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0992, pdea36: 3.12e-07, pc2c89: 0.147, pc0a2f: 0.0991, pb9735: 0.323, p4ccf4: 0.186}}
    - {model: 'canary:gpt-oss', paths: [padded], precision: float32, kind: size, errors: {pb2646: 1.46e-06, pdea36: 1.65e-06, pc2c89: 1.44e-06, pc0a2f: 1.44e-06, pb9735: 1.23e-06, p4ccf4: 0.46}}
    - {model: 'canary:gpt-oss-swiglu', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.509, pdea36: 1.19e-06, pc2c89: 0.303, pc0a2f: 0.276, pb9735: 0.411, p4ccf4: 0.416}}
    - {model: 'canary:gpt2', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.522, pdea36: 3.25e-07, pc2c89: 0.314, pc0a2f: 0.195, pb9735: 0.334, p4ccf4: 0.549}}
    - {model: 'canary:gpt2-scaling', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.645, pdea36: 2.86e-07, pc2c89: 0.382, pc0a2f: 0.236, pb9735: 0.443, p4ccf4: 0.554}}
    - {model: 'canary:granite', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.409, pdea36: 5.2e-07, pc2c89: 0.267, pc0a2f: 0.211, pb9735: 0.344, p4ccf4: 0.206}}
    - {model: 'canary:llama', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.445, pdea36: 4.77e-07, pc2c89: 0.348, pc0a2f: 0.3, pb9735: 0.448, p4ccf4: 0.27}}
    - {model: 'canary:llama-bias', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.489, pdea36: 5.68e-07, pc2c89: 0.341, pc0a2f: 0.293, pb9735: 0.5, p4ccf4: 0.471}}
    - {model: 'canary:llama-dynamic-rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.445, pdea36: 4.77e-07, pb9735: 0.448, p4ccf4: 0.27}}
    - {model: 'canary:llama-faint', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0134, pdea36: 6.18e-07, pc2c89: 0.00339, pc0a2f: 0.00285, pb9735: 0.00495, p4ccf4: 0.00805}}
    - {model: 'canary:llama-far', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.624, pdea36: 5.58e-07, pc2c89: 0.345, pc0a2f: 0.271, pb9735: 0.488, pf3140: 0.0763, p4ccf4: 0.158}}
    - {model: 'canary:llama-head-128', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.638, pdea36: 6.92e-07, pc2c89: 0.353, pc0a2f: 0.28, pb9735: 0.391, p4ccf4: 0.364}}
    - {model: 'canary:llama-head-64', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.651, pdea36: 5.64e-07, pc2c89: 0.375, pc0a2f: 0.328, pb9735: 0.453, p4ccf4: 0.333}}
    - {model: 'canary:llama-linear-rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.431, pdea36: 4.53e-07, pc2c89: 0.297, pc0a2f: 0.283, pb9735: 0.461, p4ccf4: 0.136}}
    - {model: 'canary:llama-long', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.277, pdea36: 3.44e-07, pc2c89: 0.358, pc0a2f: 0.292, pb9735: 0.5, p4ccf4: 0.24}}
    - {model: 'canary:llama-rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.651, pdea36: 5.64e-07, pc2c89: 0.375, pc0a2f: 0.328, pb9735: 0.453, p4ccf4: 0.333}}
    - {model: 'canary:llama-wide', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.587, pdea36: 5.46e-07, pc2c89: 0.356, pc0a2f: 0.288, pb9735: 0.472, p4ccf4: 0.366}}
    - {model: 'canary:llama-yarn', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.446, pdea36: 4.77e-07, pc2c89: 0.315, pc0a2f: 0.278, pb9735: 0.384, p4ccf4: 0.296}}
    - {model: 'canary:llama3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.314, pdea36: 8.42e-07, pc2c89: 0.247, pc0a2f: 0.187, pb9735: 0.414, p4ccf4: 0.363}}
    - {model: 'canary:mistral', paths: [padded], precision: float32, kind: size, errors: {pb2646: 8.61e-07, pdea36: 4.77e-07, pc2c89: 1.17e-06, pc0a2f: 1.16e-06, pb9735: 1.18e-06, p4ccf4: 0.27}}
    - {model: 'canary:mistral-nemo', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.413, pdea36: 6.12e-07, pc2c89: 0.371, pc0a2f: 0.243, pb9735: 0.435, p4ccf4: 0.328}}
    - {model: 'canary:mixtral', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.528, pdea36: 1.09e-06, pc2c89: 0.361, pc0a2f: 0.305, pb9735: 0.469, p4ccf4: 0.312}}
    - {model: 'canary:mixtral-window', paths: [padded], precision: float32, kind: size, errors: {pb2646: 8.91e-07, pdea36: 7.86e-07, pc2c89: 1.26e-06, pc0a2f: 1.3e-06, pb9735: 1.05e-06, p4ccf4: 0.282}}
    - {model: 'canary:olmo2', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0859, pdea36: 4.91e-07, pc2c89: 0.0336, pc0a2f: 0.0259, pb9735: 0.0613, p4ccf4: 0.123}}
    - {model: 'canary:opt', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.521, pdea36: 3.63e-07, pc2c89: 0.187, pc0a2f: 0.191, pb9735: 0.243, p4ccf4: 0.25}}
    - {model: 'canary:opt-post-norm', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.238, pdea36: 3.15e-07, pc2c89: 0.209, pc0a2f: 0.129, pb9735: 0.202, p4ccf4: 0.0719}}
    - {model: 'canary:phi', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0439, pdea36: 4.11e-07, pc2c89: 0.0298, pc0a2f: 0.0139, pb9735: 0.0553, p4ccf4: 0.0415}}
    - {model: 'canary:phi3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 8.71e-07, pdea36: 7.32e-07, pc2c89: 1.21e-06, pc0a2f: 1.19e-06, pb9735: 1.13e-06, p4ccf4: 0.322}}
    - {model: 'canary:phi3-longrope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.653, pdea36: 7.32e-07, pb9735: 0.469, p4ccf4: 0.108}}
    - {model: 'canary:qwen2', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.479, pdea36: 4.95e-07, pc2c89: 0.3, pc0a2f: 0.302, pb9735: 0.435, p4ccf4: 0.309}}
    - {model: 'canary:qwen2-moe', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.512, pdea36: 5.47e-07, pc2c89: 0.293, pc0a2f: 0.273, pb9735: 0.418, p4ccf4: 0.414}}
    - {model: 'canary:qwen2-window', paths: [padded], precision: float32, kind: size, errors: {pb2646: 8.45e-07, pdea36: 5.76e-07, pc2c89: 1.11e-06, pc0a2f: 1.28e-06, pb9735: 1.22e-06, p4ccf4: 0.307}}
    - {model: 'canary:qwen3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.316, pdea36: 5.81e-07, pc2c89: 0.28, pc0a2f: 0.189, pb9735: 0.371, p4ccf4: 0.204}}
    - {model: 'canary:qwen3-moe', paths: [padded], precision: float32, kind: size, errors: {pb2646: 7.0e-07, pdea36: 4.65e-07, pc2c89: 8.92e-07, pc0a2f: 9.08e-07, pb9735: 9.25e-07, p4ccf4: 0.312}}
    - {model: 'canary:smollm3', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.407, pdea36: 5.4e-07, pc2c89: 0.319, pc0a2f: 0.324, pb9735: 0.449, p4ccf4: 0.271}}
    - {model: 'canary:zoo/afmoe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.186, pdea36: 4.07e-07, p9c1e6: 4.28e-07, pd3080: 4.1e-07}}
    - {model: 'canary:zoo/afmoe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.468, pdea36: 5.7e-07, p9c1e6: 7.32e-07, pd3080: 7.2e-07}}
    - {model: 'canary:zoo/afmoe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.485, pdea36: 5.7e-07, p9c1e6: 8.57e-07, pd3080: 7.74e-07}}
    - {model: 'canary:zoo/afmoe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.485, pdea36: 5.7e-07, p9c1e6: 8.57e-07, pd3080: 7.74e-07}}
    - {model: 'canary:zoo/apertus/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.212, pdea36: 8.12e-07, p9c1e6: 0.0787, pd3080: 0.186}}
    - {model: 'canary:zoo/apertus/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.235, pdea36: 7.17e-07, p9c1e6: 0.11, pd3080: 0.216}}
    - {model: 'canary:zoo/apertus/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.235, pdea36: 7.17e-07, p9c1e6: 0.11, pd3080: 0.216}}
    - {model: 'canary:zoo/apertus1p5_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.212, pdea36: 8.12e-07, p9c1e6: 0.0787, pd3080: 0.186}}
    - {model: 'canary:zoo/apertus1p5_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.235, pdea36: 7.17e-07, p9c1e6: 0.11, pd3080: 0.216}}
    - {model: 'canary:zoo/apertus1p5_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.235, pdea36: 7.17e-07, p9c1e6: 0.11, pd3080: 0.216}}
    - {model: 'canary:zoo/arcee/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.338, pdea36: 7.65e-07, p9c1e6: 0.233, pd3080: 0.296}}
    - {model: 'canary:zoo/arcee/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.364, pdea36: 4.82e-07, p9c1e6: 0.258, pd3080: 0.328}}
    - {model: 'canary:zoo/arcee/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.363, pdea36: 4.82e-07, p9c1e6: 0.249, pd3080: 0.309}}
    - {model: 'canary:zoo/arcee/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.363, pdea36: 4.82e-07, p9c1e6: 0.249, pd3080: 0.309}}
    - {model: 'canary:zoo/aria/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.654, pdea36: 8.58e-07, p9c1e6: 0.313, pd3080: 0.488}}
    - {model: 'canary:zoo/aria_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.523, pdea36: 9.16e-07, p9c1e6: 0.335, pd3080: 0.42}}
    - {model: 'canary:zoo/aria_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.529, pdea36: 5.98e-07, p9c1e6: 0.315, pd3080: 0.414}}
    - {model: 'canary:zoo/aria_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.589, pdea36: 5.98e-07, p9c1e6: 0.277, pd3080: 0.41}}
    - {model: 'canary:zoo/aria_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.589, pdea36: 5.98e-07, p9c1e6: 0.277, pd3080: 0.41}}
    - {model: 'canary:zoo/axk1/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.424, pdea36: 4.7e-07, p9c1e6: 0.197, pd3080: 0.27}}
    - {model: 'canary:zoo/axk1/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.396, pdea36: 6.55e-07, p9c1e6: 0.226, pd3080: 0.283}}
    - {model: 'canary:zoo/axk1/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.435, pdea36: 6.55e-07, p9c1e6: 0.254, pd3080: 0.322}}
    - {model: 'canary:zoo/axk1/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.435, pdea36: 6.55e-07, p9c1e6: 0.254, pd3080: 0.322}}
    - {model: 'canary:zoo/aya_vision/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 6.6e-07, p9c1e6: 7.88e-07, pd3080: 8.46e-07}}
    - {model: 'canary:zoo/beam/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.516, pdea36: 7.66e-07, p9c1e6: 8.02e-07, pd3080: 8.08e-07}}
    - {model: 'canary:zoo/beam/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.501, pdea36: 5.56e-07, p9c1e6: 9.04e-07, pd3080: 7.88e-07}}
    - {model: 'canary:zoo/beam/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.561, pdea36: 5.56e-07, p9c1e6: 1.33e-06, pd3080: 1.11e-06}}
    - {model: 'canary:zoo/bert-generation/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.362, pdea36: 5.47e-07, p9c1e6: 0.131, pd3080: 0.154}}
    - {model: 'canary:zoo/bert-generation/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.35, pdea36: 5.25e-07, p9c1e6: 0.118, pd3080: 0.167}}
    - {model: 'canary:zoo/bert/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.169, pdea36: 6.36e-07, p9c1e6: 0.0562, pd3080: 0.0772}}
    - {model: 'canary:zoo/bert/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.178, pdea36: 4.53e-07, p9c1e6: 0.0555, pd3080: 0.0769}}
    - {model: 'canary:zoo/big_bird/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0765, pdea36: 5.5e-07, p9c1e6: 0.0377, pd3080: 0.0319}}
    - {model: 'canary:zoo/big_bird/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.178, pdea36: 5.36e-07, p9c1e6: 0.0555, pd3080: 0.0769}}
    - {model: 'canary:zoo/biogpt/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.505, pdea36: 4.03e-07, p9c1e6: 0.222, pd3080: 0.325}}
    - {model: 'canary:zoo/biogpt/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.11, pdea36: 3.24e-07, p9c1e6: 0.0417, pd3080: 0.0623}}
    - {model: 'canary:zoo/bitnet/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.473, pdea36: 9.66e-07, p9c1e6: 0.306, pd3080: 0.434}}
    - {model: 'canary:zoo/bitnet/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 8.99e-07, p9c1e6: 0.326, pd3080: 0.413}}
    - {model: 'canary:zoo/bitnet/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 8.99e-07, p9c1e6: 0.317, pd3080: 0.405}}
    - {model: 'canary:zoo/bitnet/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 8.99e-07, p9c1e6: 0.317, pd3080: 0.405}}
    - {model: 'canary:zoo/codegen/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.195, pdea36: 4.49e-07, p9c1e6: 0.116, pd3080: 0.156}}
    - {model: 'canary:zoo/codegen/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.185, pdea36: 4.84e-07, p9c1e6: 0.12, pd3080: 0.158}}
    - {model: 'canary:zoo/cohere/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.14, pdea36: 5.41e-07, p9c1e6: 0.0603, pd3080: 0.105}}
    - {model: 'canary:zoo/cohere/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.321, pdea36: 5.71e-07, p9c1e6: 0.162, pd3080: 0.258}}
    - {model: 'canary:zoo/cohere/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.347, pdea36: 5.71e-07, p9c1e6: 0.184, pd3080: 0.266}}
    - {model: 'canary:zoo/cohere/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.347, pdea36: 5.71e-07, p9c1e6: 0.184, pd3080: 0.266}}
    - {model: 'canary:zoo/cohere2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.286, pdea36: 5.41e-07, p9c1e6: 7.66e-07, pd3080: 7.08e-07}}
    - {model: 'canary:zoo/cohere2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.285, pdea36: 5.71e-07, p9c1e6: 7.51e-07, pd3080: 7.31e-07}}
    - {model: 'canary:zoo/cohere2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.306, pdea36: 5.71e-07, p9c1e6: 8.27e-07, pd3080: 8.18e-07}}
    - {model: 'canary:zoo/cohere2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.306, pdea36: 5.71e-07, p9c1e6: 8.27e-07, pd3080: 8.18e-07}}
    - {model: 'canary:zoo/cohere2_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.368, pdea36: 5.5e-07, p9c1e6: 7.56e-07, pd3080: 5.95e-07}}
    - {model: 'canary:zoo/cohere2_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.339, pdea36: 6.56e-07, p9c1e6: 7.18e-07, pd3080: 6.47e-07}}
    - {model: 'canary:zoo/cohere2_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.339, pdea36: 6.56e-07, p9c1e6: 7.18e-07, pd3080: 6.47e-07}}
    - {model: 'canary:zoo/cohere2_vision/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.332, pdea36: 5.61e-07, p9c1e6: 7.7e-07, pd3080: 7.64e-07}}
    - {model: 'canary:zoo/cohere_compass/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.324, pdea36: 5.24e-07, p9c1e6: 7.83e-07, pd3080: 7.63e-07}}
    - {model: 'canary:zoo/cohere_compass_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.289, pdea36: 5.4e-07, p9c1e6: 7.62e-07, pd3080: 7.15e-07}}
    - {model: 'canary:zoo/cohere_compass_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.257, pdea36: 5.69e-07, p9c1e6: 7.59e-07, pd3080: 7.34e-07}}
    - {model: 'canary:zoo/cohere_compass_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.274, pdea36: 5.69e-07, p9c1e6: 8.68e-07, pd3080: 7.93e-07}}
    - {model: 'canary:zoo/cosmos3_omni/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.333, pdea36: 4.82e-07, p9c1e6: 0.221, pd3080: 0.394}}
    - {model: 'canary:zoo/cosmos3_omni/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.328, pdea36: 5.53e-07, p9c1e6: 0.272, pd3080: 0.338}}
    - {model: 'canary:zoo/cosmos3_omni/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.35, pdea36: 5.53e-07, p9c1e6: 0.317, pd3080: 0.357}}
    - {model: 'canary:zoo/cosmos3_omni/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.35, pdea36: 5.53e-07, p9c1e6: 0.317, pd3080: 0.357}}
    - {model: 'canary:zoo/ctrl/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.182, pdea36: 3.39e-07, p9c1e6: 0.107, pd3080: 0.122}}
    - {model: 'canary:zoo/ctrl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.176, pdea36: 3.46e-07, p9c1e6: 0.107, pd3080: 0.122}}
    - {model: 'canary:zoo/cwm/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.453, pdea36: 7.76e-07, p9c1e6: 1.18e-06, pd3080: 9.76e-07}}
    - {model: 'canary:zoo/cwm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.451, pdea36: 8.23e-07, p9c1e6: 1.27e-06, pd3080: 1.07e-06}}
    - {model: 'canary:zoo/cwm/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.451, pdea36: 8.23e-07, p9c1e6: 1.29e-06, pd3080: 1.07e-06}}
    - {model: 'canary:zoo/dbrx/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.44, pdea36: 5.43e-07, p9c1e6: 0.318, pd3080: 0.396}}
    - {model: 'canary:zoo/dbrx/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.466, pdea36: 5.43e-07, p9c1e6: 0.31, pd3080: 0.442}}
    - {model: 'canary:zoo/dbrx/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.466, pdea36: 5.43e-07, p9c1e6: 0.31, pd3080: 0.442}}
    - {model: 'canary:zoo/deepseek_v2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.451, pdea36: 5.96e-07, p9c1e6: 0.208, pd3080: 0.292}}
    - {model: 'canary:zoo/deepseek_v2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.455, pdea36: 8.02e-07, p9c1e6: 0.243, pd3080: 0.318}}
    - {model: 'canary:zoo/deepseek_v2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.49, pdea36: 8.0e-07, p9c1e6: 0.276, pd3080: 0.361}}
    - {model: 'canary:zoo/deepseek_v2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.49, pdea36: 8.0e-07, p9c1e6: 0.276, pd3080: 0.361}}
    - {model: 'canary:zoo/deepseek_v3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.569, pdea36: 6.55e-07, p9c1e6: 0.268, pd3080: 0.391}}
    - {model: 'canary:zoo/deepseek_v3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.496, pdea36: 8.94e-07, p9c1e6: 0.276, pd3080: 0.353}}
    - {model: 'canary:zoo/deepseek_v3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 8.94e-07, p9c1e6: 0.287, pd3080: 0.383}}
    - {model: 'canary:zoo/deepseek_v3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 8.94e-07, p9c1e6: 0.287, pd3080: 0.383}}
    - {model: 'canary:zoo/deepseek_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.619, pdea36: 5.82e-07, p9c1e6: 0.304, pd3080: 0.411}}
    - {model: 'canary:zoo/deepseek_vl_hybrid/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.619, pdea36: 5.82e-07, p9c1e6: 0.304, pd3080: 0.411}}
    - {model: 'canary:zoo/diffllama/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.689, pdea36: 6.93e-07, p9c1e6: 0.316, pd3080: 0.405}}
    - {model: 'canary:zoo/diffllama/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.718, pdea36: 8.42e-07, p9c1e6: 0.312, pd3080: 0.413}}
    - {model: 'canary:zoo/diffllama/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.715, pdea36: 8.42e-07, p9c1e6: 0.307, pd3080: 0.457}}
    - {model: 'canary:zoo/diffllama/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.715, pdea36: 8.42e-07, p9c1e6: 0.307, pd3080: 0.457}}
    - {model: 'canary:zoo/dory/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.00402, pdea36: 1.87e-07, p9c1e6: 1.92e-07, pd3080: 1.89e-07}}
    - {model: 'canary:zoo/dory/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0415, pdea36: 2.85e-07, p9c1e6: 2.15e-07, pd3080: 2.14e-07}}
    - {model: 'canary:zoo/dots1/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.421, pdea36: 7.05e-07, p9c1e6: 9.4e-07, pd3080: 9.65e-07}}
    - {model: 'canary:zoo/dots1/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.475, pdea36: 7.3e-07, p9c1e6: 1.08e-06, pd3080: 1.0e-06}}
    - {model: 'canary:zoo/dots1/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.561, pdea36: 7.3e-07, p9c1e6: 1.3e-06, pd3080: 1.18e-06}}
    - {model: 'canary:zoo/dots1/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.561, pdea36: 7.3e-07, p9c1e6: 1.3e-06, pd3080: 1.18e-06}}
    - {model: 'canary:zoo/electra/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.191, pdea36: 5.22e-07, p9c1e6: 0.072, pd3080: 0.137}}
    - {model: 'canary:zoo/electra/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.204, pdea36: 5.64e-07, p9c1e6: 0.0804, pd3080: 0.159}}
    - {model: 'canary:zoo/emu3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.496, pdea36: 6.64e-07, p9c1e6: 0.324, pd3080: 0.486}}
    - {model: 'canary:zoo/emu3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.496, pdea36: 6.56e-07, p9c1e6: 0.338, pd3080: 0.457}}
    - {model: 'canary:zoo/emu3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.526, pdea36: 6.56e-07, p9c1e6: 0.319, pd3080: 0.424}}
    - {model: 'canary:zoo/emu3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.526, pdea36: 6.56e-07, p9c1e6: 0.319, pd3080: 0.424}}
    - {model: 'canary:zoo/ernie/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.113, pdea36: 5.73e-07, p9c1e6: 0.0297, pd3080: 0.0682}}
    - {model: 'canary:zoo/ernie/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.165, pdea36: 7.4e-07, p9c1e6: 0.0673, pd3080: 0.15}}
    - {model: 'canary:zoo/ernie4_5/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.62, pdea36: 7.04e-07, p9c1e6: 0.303, pd3080: 0.439}}
    - {model: 'canary:zoo/ernie4_5/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.567, pdea36: 7.43e-07, p9c1e6: 0.307, pd3080: 0.487}}
    - {model: 'canary:zoo/ernie4_5/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.463, pdea36: 7.43e-07, p9c1e6: 0.312, pd3080: 0.403}}
    - {model: 'canary:zoo/ernie4_5/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.463, pdea36: 7.43e-07, p9c1e6: 0.312, pd3080: 0.403}}
    - {model: 'canary:zoo/ernie4_5_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.574, pdea36: 8.22e-07, p9c1e6: 0.301, pd3080: 0.43}}
    - {model: 'canary:zoo/ernie4_5_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 7.68e-07, p9c1e6: 0.308, pd3080: 0.42}}
    - {model: 'canary:zoo/ernie4_5_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 7.66e-07, p9c1e6: 0.308, pd3080: 0.438}}
    - {model: 'canary:zoo/ernie4_5_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 7.66e-07, p9c1e6: 0.308, pd3080: 0.438}}
    - {model: 'canary:zoo/exaone/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.6, pdea36: 5.31e-07, p9c1e6: 0.327, pd3080: 0.397}}
    - {model: 'canary:zoo/exaone/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.594, pdea36: 6.07e-07, p9c1e6: 0.336, pd3080: 0.403}}
    - {model: 'canary:zoo/exaone/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.594, pdea36: 6.07e-07, p9c1e6: 0.336, pd3080: 0.403}}
    - {model: 'canary:zoo/exaone4/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.305, pdea36: 7.87e-07, p9c1e6: 7.75e-07, pd3080: 8.06e-07}}
    - {model: 'canary:zoo/exaone4/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.31, pdea36: 7.47e-07, p9c1e6: 7.76e-07, pd3080: 7.73e-07}}
    - {model: 'canary:zoo/exaone4/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.323, pdea36: 7.47e-07, p9c1e6: 9.0e-07, pd3080: 8.66e-07}}
    - {model: 'canary:zoo/exaone4/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.323, pdea36: 7.47e-07, p9c1e6: 9.0e-07, pd3080: 8.66e-07}}
    - {model: 'canary:zoo/exaone4_5/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.334, pdea36: 6.44e-07, p9c1e6: 8.55e-07, pd3080: 8.27e-07}}
    - {model: 'canary:zoo/exaone_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.585, pdea36: 9.97e-07, p9c1e6: 1.45e-06, pd3080: 1.38e-06}}
    - {model: 'canary:zoo/exaone_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 8.11e-07, p9c1e6: 1.27e-06, pd3080: 1.2e-06}}
    - {model: 'canary:zoo/exaone_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.627, pdea36: 8.11e-07, p9c1e6: 1.67e-06, pd3080: 1.42e-06}}
    - {model: 'canary:zoo/exaone_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.627, pdea36: 8.11e-07, p9c1e6: 1.67e-06, pd3080: 1.42e-06}}
    - {model: 'canary:zoo/falcon/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.277, pdea36: 5.22e-07, p9c1e6: 0.169, pd3080: 0.229}}
    - {model: 'canary:zoo/falcon/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.334, pdea36: 5.81e-07, p9c1e6: 0.175, pd3080: 0.251}}
    - {model: 'canary:zoo/falcon/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.334, pdea36: 5.81e-07, p9c1e6: 0.175, pd3080: 0.251}}
    - {model: 'canary:zoo/flex_olmo/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.139, pdea36: 5.52e-07, p9c1e6: 0.0448, pd3080: 0.112}}
    - {model: 'canary:zoo/flex_olmo/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.449, pdea36: 6.66e-07, p9c1e6: 0.221, pd3080: 0.318}}
    - {model: 'canary:zoo/flex_olmo/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.59, pdea36: 6.61e-07, p9c1e6: 0.271, pd3080: 0.337}}
    - {model: 'canary:zoo/flex_olmo/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.59, pdea36: 6.61e-07, p9c1e6: 0.271, pd3080: 0.337}}
    - {model: 'canary:zoo/flint/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.195, pdea36: 8.11e-07, p9c1e6: 1.15e-06, pd3080: 1.01e-06}}
    - {model: 'canary:zoo/flint/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.144, pdea36: 9.46e-07, p9c1e6: 1.02e-06, pd3080: 8.99e-07}}
    - {model: 'canary:zoo/flint/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.198, pdea36: 9.02e-07, p9c1e6: 1.13e-06, pd3080: 9.68e-07}}
    - {model: 'canary:zoo/flint/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.198, pdea36: 9.02e-07, p9c1e6: 1.13e-06, pd3080: 9.68e-07}}
    - {model: 'canary:zoo/fuyu/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.164, pdea36: 5.29e-07, p9c1e6: 0.0997, pd3080: 0.185}}
    - {model: 'canary:zoo/gemma/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.415, pdea36: 3.68e-07, p9c1e6: 0.246, pd3080: 0.309}}
    - {model: 'canary:zoo/gemma/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.397, pdea36: 4.97e-07, p9c1e6: 0.243, pd3080: 0.284}}
    - {model: 'canary:zoo/gemma/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.447, pdea36: 4.97e-07, p9c1e6: 0.272, pd3080: 0.309}}
    - {model: 'canary:zoo/gemma/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.447, pdea36: 4.97e-07, p9c1e6: 0.272, pd3080: 0.309}}
    - {model: 'canary:zoo/gemma2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.277, pdea36: 3.43e-07, p9c1e6: 4.56e-07, pd3080: 4.31e-07}}
    - {model: 'canary:zoo/gemma2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.286, pdea36: 4.99e-07, p9c1e6: 5.72e-07, pd3080: 5.31e-07}}
    - {model: 'canary:zoo/gemma2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.307, pdea36: 4.99e-07, p9c1e6: 7.16e-07, pd3080: 6.01e-07}}
    - {model: 'canary:zoo/gemma2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.307, pdea36: 4.99e-07, p9c1e6: 7.16e-07, pd3080: 6.01e-07}}
    - {model: 'canary:zoo/gemma3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.22, pdea36: 4.69e-07, p9c1e6: 4.51e-07, pd3080: 4.23e-07}}
    - {model: 'canary:zoo/gemma3_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.216, pdea36: 3.43e-07, p9c1e6: 4.4e-07, pd3080: 4.16e-07}}
    - {model: 'canary:zoo/gemma3_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.196, pdea36: 4.9e-07, p9c1e6: 4.23e-07, pd3080: 4.13e-07}}
    - {model: 'canary:zoo/gemma3_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.214, pdea36: 4.9e-07, p9c1e6: 4.61e-07, pd3080: 4.3e-07}}
    - {model: 'canary:zoo/gemma3_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.214, pdea36: 4.9e-07, p9c1e6: 4.61e-07, pd3080: 4.3e-07}}
    - {model: 'canary:zoo/gemma3n_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.344, pdea36: 1.08e-06, p9c1e6: 2.17e-06, pd3080: 2.02e-06}}
    - {model: 'canary:zoo/gemma3n_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.375, pdea36: 8.73e-07, p9c1e6: 1.73e-06, pd3080: 1.58e-06}}
    - {model: 'canary:zoo/gemma3n_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.371, pdea36: 8.73e-07, p9c1e6: 2.43e-06, pd3080: 2.13e-06}}
    - {model: 'canary:zoo/gemma3n_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.371, pdea36: 8.73e-07, p9c1e6: 2.43e-06, pd3080: 2.13e-06}}
    - {model: 'canary:zoo/gemma4_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.496, pdea36: 4.15e-07, p9c1e6: 1.46e-06, pd3080: 1.22e-06}}
    - {model: 'canary:zoo/gemma4_unified/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.495, pdea36: 5.27e-07, p9c1e6: 2.57e-06, pd3080: 2.29e-06}}
    - {model: 'canary:zoo/gemma4_unified_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.521, pdea36: 5.07e-07, p9c1e6: 1.6e-06, pd3080: 1.08e-06}}
    - {model: 'canary:zoo/gemma4_unified_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.455, pdea36: 4.07e-07, p9c1e6: 1.45e-06, pd3080: 1.32e-06}}
    - {model: 'canary:zoo/glm/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.602, pdea36: 6.54e-07, p9c1e6: 0.314, pd3080: 0.328}}
    - {model: 'canary:zoo/glm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.535, pdea36: 6.9e-07, p9c1e6: 0.281, pd3080: 0.322}}
    - {model: 'canary:zoo/glm/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.568, pdea36: 6.9e-07, p9c1e6: 0.255, pd3080: 0.247}}
    - {model: 'canary:zoo/glm/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.568, pdea36: 6.9e-07, p9c1e6: 0.255, pd3080: 0.247}}
    - {model: 'canary:zoo/glm4/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.577, pdea36: 5.7e-07, p9c1e6: 0.278, pd3080: 0.289}}
    - {model: 'canary:zoo/glm4/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.523, pdea36: 7.26e-07, p9c1e6: 0.247, pd3080: 0.248}}
    - {model: 'canary:zoo/glm4/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.523, pdea36: 7.26e-07, p9c1e6: 0.261, pd3080: 0.254}}
    - {model: 'canary:zoo/glm4/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.523, pdea36: 7.26e-07, p9c1e6: 0.261, pd3080: 0.254}}
    - {model: 'canary:zoo/glm46v/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.629, pdea36: 5.01e-07, p9c1e6: 0.315, pd3080: 0.411}}
    - {model: 'canary:zoo/glm46v/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/glm46v/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/glm4_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.31, pdea36: 7.7e-07, p9c1e6: 0.207, pd3080: 0.337}}
    - {model: 'canary:zoo/glm4_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.456, pdea36: 6.84e-07, p9c1e6: 0.321, pd3080: 0.407}}
    - {model: 'canary:zoo/glm4_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.467, pdea36: 6.84e-07, p9c1e6: 0.317, pd3080: 0.331}}
    - {model: 'canary:zoo/glm4_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.467, pdea36: 6.84e-07, p9c1e6: 0.317, pd3080: 0.331}}
    - {model: 'canary:zoo/glm4_moe_lite/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.557, pdea36: 6.42e-07, p9c1e6: 0.257, pd3080: 0.378}}
    - {model: 'canary:zoo/glm4_moe_lite/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.481, pdea36: 8.46e-07, p9c1e6: 0.266, pd3080: 0.337}}
    - {model: 'canary:zoo/glm4_moe_lite/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.526, pdea36: 8.46e-07, p9c1e6: 0.284, pd3080: 0.37}}
    - {model: 'canary:zoo/glm4_moe_lite/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.526, pdea36: 8.46e-07, p9c1e6: 0.284, pd3080: 0.37}}
    - {model: 'canary:zoo/glm4v/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.629, pdea36: 5.01e-07, p9c1e6: 0.315, pd3080: 0.411}}
    - {model: 'canary:zoo/glm4v/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/glm4v/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/glm4v_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.436, pdea36: 8.12e-07, p9c1e6: 0.31, pd3080: 0.413}}
    - {model: 'canary:zoo/glm4v_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.389, pdea36: 5.96e-07, p9c1e6: 0.289, pd3080: 0.392}}
    - {model: 'canary:zoo/glm4v_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.363, pdea36: 5.96e-07, p9c1e6: 0.292, pd3080: 0.356}}
    - {model: 'canary:zoo/glm4v_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.363, pdea36: 5.96e-07, p9c1e6: 0.292, pd3080: 0.356}}
    - {model: 'canary:zoo/glm_ocr/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.656, pdea36: 5.42e-07, p9c1e6: 0.307, pd3080: 0.402}}
    - {model: 'canary:zoo/glm_ocr/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.626, pdea36: 5.42e-07, p9c1e6: 0.323, pd3080: 0.445}}
    - {model: 'canary:zoo/glm_ocr/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.626, pdea36: 5.42e-07, p9c1e6: 0.323, pd3080: 0.445}}
    - {model: 'canary:zoo/glmga/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.629, pdea36: 5.01e-07, p9c1e6: 0.315, pd3080: 0.411}}
    - {model: 'canary:zoo/glmga/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/glmga/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.642, pdea36: 5.01e-07, p9c1e6: 0.321, pd3080: 0.41}}
    - {model: 'canary:zoo/got_ocr2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.615, pdea36: 8.17e-07, p9c1e6: 1.29e-06, pd3080: 1.21e-06}}
    - {model: 'canary:zoo/gpt-sw3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.633, pdea36: 5.14e-07, p9c1e6: 0.242, pd3080: 0.326}}
    - {model: 'canary:zoo/gpt-sw3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.287, pdea36: 6.07e-07, p9c1e6: 0.117, pd3080: 0.147}}
    - {model: 'canary:zoo/gpt2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.633, pdea36: 5.14e-07, p9c1e6: 0.242, pd3080: 0.326}}
    - {model: 'canary:zoo/gpt2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.287, pdea36: 6.07e-07, p9c1e6: 0.117, pd3080: 0.147}}
    - {model: 'canary:zoo/gpt_bigcode/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.567, pdea36: 4.2e-07, p9c1e6: 0.287, pd3080: 0.424}}
    - {model: 'canary:zoo/gpt_bigcode/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.426, pdea36: 4.5e-07, p9c1e6: 0.168, pd3080: 0.269}}
    - {model: 'canary:zoo/gpt_neo/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.688, pdea36: 4.04e-07, p9c1e6: 3.02e-06, pd3080: 1.6e-06}}
    - {model: 'canary:zoo/gpt_neo/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.729, pdea36: 4.4e-07, p9c1e6: 3.17e-06, pd3080: 1.55e-06}}
    - {model: 'canary:zoo/gpt_neox/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.167, pdea36: 4.03e-07, p9c1e6: 0.14, pd3080: 0.204}}
    - {model: 'canary:zoo/gpt_neox/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.124, pdea36: 3.61e-07, p9c1e6: 0.095, pd3080: 0.166}}
    - {model: 'canary:zoo/gpt_neox/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.15, pdea36: 3.79e-07, p9c1e6: 0.124, pd3080: 0.175}}
    - {model: 'canary:zoo/gpt_neox/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.15, pdea36: 3.79e-07, p9c1e6: 0.124, pd3080: 0.175}}
    - {model: 'canary:zoo/gpt_neox_japanese/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.305, pdea36: 4.08e-07, p9c1e6: 0.252, pd3080: 0.246}}
    - {model: 'canary:zoo/gpt_neox_japanese/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.318, pdea36: 5.14e-07, p9c1e6: 0.25, pd3080: 0.254}}
    - {model: 'canary:zoo/gpt_neox_japanese/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.372, pdea36: 4.72e-07, p9c1e6: 0.243, pd3080: 0.248}}
    - {model: 'canary:zoo/gpt_neox_japanese/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.372, pdea36: 4.72e-07, p9c1e6: 0.243, pd3080: 0.248}}
    - {model: 'canary:zoo/gpt_oss/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.423, pdea36: 1.12e-06, p9c1e6: 1.43e-06, pd3080: 1.49e-06}}
    - {model: 'canary:zoo/gpt_oss/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.396, pdea36: 8.12e-07, p9c1e6: 1.38e-06, pd3080: 1.19e-06}}
    - {model: 'canary:zoo/gpt_oss/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.396, pdea36: 8.12e-07, p9c1e6: 1.38e-06, pd3080: 1.19e-06}}
    - {model: 'canary:zoo/gptj/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.177, pdea36: 3.78e-07, p9c1e6: 0.107, pd3080: 0.193}}
    - {model: 'canary:zoo/gptj/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.194, pdea36: 4.14e-07, p9c1e6: 0.11, pd3080: 0.189}}
    - {model: 'canary:zoo/granite/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.523, pdea36: 6.31e-07, p9c1e6: 0.312, pd3080: 0.459}}
    - {model: 'canary:zoo/granite/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.508, pdea36: 8.31e-07, p9c1e6: 0.342, pd3080: 0.466}}
    - {model: 'canary:zoo/granite/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.535, pdea36: 8.31e-07, p9c1e6: 0.319, pd3080: 0.424}}
    - {model: 'canary:zoo/granite/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.535, pdea36: 8.31e-07, p9c1e6: 0.319, pd3080: 0.424}}
    - {model: 'canary:zoo/granite_docling/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.17, pdea36: 3.75e-07, p9c1e6: 0.0809, pd3080: 0.118}}
    - {model: 'canary:zoo/granite_docling/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.168, pdea36: 3.54e-07, p9c1e6: 0.0764, pd3080: 0.117}}
    - {model: 'canary:zoo/granite_docling/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.169, pdea36: 3.54e-07, p9c1e6: 0.105, pd3080: 0.139}}
    - {model: 'canary:zoo/granite_docling/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.169, pdea36: 3.54e-07, p9c1e6: 0.105, pd3080: 0.139}}
    - {model: 'canary:zoo/granite_swa/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.526, pdea36: 9.17e-07, p9c1e6: 1.55e-06, pd3080: 1.38e-06}}
    - {model: 'canary:zoo/granite_swa/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.519, pdea36: 9.3e-07, p9c1e6: 1.63e-06, pd3080: 1.42e-06}}
    - {model: 'canary:zoo/granite_swa/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 8.09e-07, p9c1e6: 1.97e-06, pd3080: 2.02e-06}}
    - {model: 'canary:zoo/granite_swa/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 8.09e-07, p9c1e6: 1.97e-06, pd3080: 2.02e-06}}
    - {model: 'canary:zoo/granitemoe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.553, pdea36: 5.72e-07, p9c1e6: 0.311, pd3080: 0.489}}
    - {model: 'canary:zoo/granitemoe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.579, pdea36: 6.31e-07, p9c1e6: 0.316, pd3080: 0.477}}
    - {model: 'canary:zoo/granitemoe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.572, pdea36: 6.31e-07, p9c1e6: 0.315, pd3080: 0.416}}
    - {model: 'canary:zoo/granitemoe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.572, pdea36: 6.31e-07, p9c1e6: 0.315, pd3080: 0.416}}
    - {model: 'canary:zoo/granitemoe_swa/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.588, pdea36: 1.19e-06, p9c1e6: 1.74e-06, pd3080: 1.49e-06}}
    - {model: 'canary:zoo/granitemoe_swa/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.6, pdea36: 1.12e-06, p9c1e6: 1.89e-06, pd3080: 1.52e-06}}
    - {model: 'canary:zoo/granitemoe_swa/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.598, pdea36: 1.01e-06, p9c1e6: 2.32e-06, pd3080: 1.79e-06}}
    - {model: 'canary:zoo/granitemoe_swa/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.598, pdea36: 1.01e-06, p9c1e6: 2.32e-06, pd3080: 1.79e-06}}
    - {model: 'canary:zoo/granitemoeshared/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.611, pdea36: 9.24e-07, p9c1e6: 0.336, pd3080: 0.477}}
    - {model: 'canary:zoo/granitemoeshared/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.595, pdea36: 7.12e-07, p9c1e6: 0.321, pd3080: 0.467}}
    - {model: 'canary:zoo/granitemoeshared/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.573, pdea36: 7.12e-07, p9c1e6: 0.316, pd3080: 0.438}}
    - {model: 'canary:zoo/granitemoeshared/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.573, pdea36: 7.12e-07, p9c1e6: 0.316, pd3080: 0.438}}
    - {model: 'canary:zoo/helium/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 6.0e-07, p9c1e6: 0.306, pd3080: 0.424}}
    - {model: 'canary:zoo/helium/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 6.48e-07, p9c1e6: 0.315, pd3080: 0.398}}
    - {model: 'canary:zoo/helium/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.518, pdea36: 6.48e-07, p9c1e6: 0.315, pd3080: 0.397}}
    - {model: 'canary:zoo/helium/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.518, pdea36: 6.48e-07, p9c1e6: 0.315, pd3080: 0.397}}
    - {model: 'canary:zoo/hrm_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.337, pdea36: 8.75e-07, p9c1e6: 0.188, pd3080: 0.3}}
    - {model: 'canary:zoo/hrm_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.428, pdea36: 6.69e-07, p9c1e6: 0.209, pd3080: 0.291}}
    - {model: 'canary:zoo/hrm_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.508, pdea36: 6.69e-07, p9c1e6: 0.237, pd3080: 0.336}}
    - {model: 'canary:zoo/hrm_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.508, pdea36: 6.69e-07, p9c1e6: 0.237, pd3080: 0.336}}
    - {model: 'canary:zoo/hunyuan_v1_dense/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.553, pdea36: 7.65e-07, p9c1e6: 0.218, pd3080: 0.335}}
    - {model: 'canary:zoo/hunyuan_v1_dense/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.555, pdea36: 8.23e-07, p9c1e6: 0.248, pd3080: 0.315}}
    - {model: 'canary:zoo/hunyuan_v1_dense/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.539, pdea36: 8.23e-07, p9c1e6: 0.197, pd3080: 0.258}}
    - {model: 'canary:zoo/hunyuan_v1_dense/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.539, pdea36: 8.23e-07, p9c1e6: 0.197, pd3080: 0.258}}
    - {model: 'canary:zoo/hunyuan_v1_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.528, pdea36: 7.27e-07, p9c1e6: 0.255, pd3080: 0.281}}
    - {model: 'canary:zoo/hunyuan_v1_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.468, pdea36: 7.24e-07, p9c1e6: 0.257, pd3080: 0.306}}
    - {model: 'canary:zoo/hunyuan_v1_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.444, pdea36: 7.26e-07, p9c1e6: 0.169, pd3080: 0.309}}
    - {model: 'canary:zoo/hunyuan_v1_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.444, pdea36: 7.26e-07, p9c1e6: 0.169, pd3080: 0.309}}
    - {model: 'canary:zoo/hunyuan_vl/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.553, pdea36: 7.65e-07, p9c1e6: 0.218, pd3080: 0.335}}
    - {model: 'canary:zoo/hunyuan_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.567, pdea36: 7.43e-07, p9c1e6: 0.244, pd3080: 0.314}}
    - {model: 'canary:zoo/hunyuan_vl/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 7.43e-07, p9c1e6: 0.205, pd3080: 0.26}}
    - {model: 'canary:zoo/hunyuan_vl/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 7.43e-07, p9c1e6: 0.205, pd3080: 0.26}}
    - {model: 'canary:zoo/hy_v3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.568, pdea36: 7.13e-07, p9c1e6: 0.242, pd3080: 0.345}}
    - {model: 'canary:zoo/hy_v3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.595, pdea36: 6.02e-07, p9c1e6: 0.271, pd3080: 0.369}}
    - {model: 'canary:zoo/hy_v3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.597, pdea36: 6.02e-07, p9c1e6: 0.303, pd3080: 0.356}}
    - {model: 'canary:zoo/hy_v3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.597, pdea36: 6.02e-07, p9c1e6: 0.303, pd3080: 0.356}}
    - {model: 'canary:zoo/hyperclovax/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 7.43e-07, p9c1e6: 0.284, pd3080: 0.388}}
    - {model: 'canary:zoo/hyperclovax/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.556, pdea36: 6.85e-07, p9c1e6: 0.274, pd3080: 0.388}}
    - {model: 'canary:zoo/hyperclovax/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 6.85e-07, p9c1e6: 0.299, pd3080: 0.366}}
    - {model: 'canary:zoo/hyperclovax/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 6.85e-07, p9c1e6: 0.299, pd3080: 0.366}}
    - {model: 'canary:zoo/hyperclovax_vision_v2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.538, pdea36: 5.72e-07, p9c1e6: 0.248, pd3080: 0.378}}
    - {model: 'canary:zoo/idefics2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.585, pdea36: 7.91e-07, p9c1e6: 1.11e-06, pd3080: 1.2e-06}}
    - {model: 'canary:zoo/idefics3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.585, pdea36: 7.91e-07, p9c1e6: 0.327, pd3080: 0.459}}
    - {model: 'canary:zoo/internlm3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.571, pdea36: 7.43e-07, p9c1e6: 0.291, pd3080: 0.415}}
    - {model: 'canary:zoo/internlm3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 0.295, pd3080: 0.438}}
    - {model: 'canary:zoo/internlm3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 0.295, pd3080: 0.438}}
    - {model: 'canary:zoo/internvl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.615, pdea36: 8.17e-07, p9c1e6: 1.29e-06, pd3080: 1.21e-06}}
    - {model: 'canary:zoo/iquestcoder/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 7.23e-07, p9c1e6: 0.285, pd3080: 0.389}}
    - {model: 'canary:zoo/iquestcoder/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 0.295, pd3080: 0.438}}
    - {model: 'canary:zoo/iquestcoder/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 0.295, pd3080: 0.438}}
    - {model: 'canary:zoo/jais2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.378, pdea36: 7.01e-07, p9c1e6: 0.224, pd3080: 0.333}}
    - {model: 'canary:zoo/jais2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.343, pdea36: 7.12e-07, p9c1e6: 0.237, pd3080: 0.336}}
    - {model: 'canary:zoo/jais2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.379, pdea36: 7.12e-07, p9c1e6: 0.226, pd3080: 0.311}}
    - {model: 'canary:zoo/jais2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.379, pdea36: 7.12e-07, p9c1e6: 0.226, pd3080: 0.311}}
    - {model: 'canary:zoo/jetmoe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.718, pdea36: 4.94e-07, p9c1e6: 0.323, pd3080: 0.46}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.683, pdea36: 5.05e-07, p9c1e6: 0.328, pd3080: 0.492}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.67, pdea36: 5.05e-07, p9c1e6: 0.28, pd3080: 0.518}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.67, pdea36: 5.05e-07, p9c1e6: 0.28, pd3080: 0.518}}
    - {model: 'canary:zoo/kimi_k25/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.483, pdea36: 7.11e-07, p9c1e6: 0.281, pd3080: 0.359}}
    - {model: 'canary:zoo/kolibri1/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.422, pdea36: 6.0e-07, p9c1e6: 7.24e-07, pd3080: 6.85e-07}}
    - {model: 'canary:zoo/kolibri1/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.513, pdea36: 6.51e-07, p9c1e6: 7.12e-07, pd3080: 6.82e-07}}
    - {model: 'canary:zoo/kolibri1/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.467, pdea36: 6.51e-07, p9c1e6: 8.31e-07, pd3080: 8.51e-07}}
    - {model: 'canary:zoo/kolibri1/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.467, pdea36: 6.51e-07, p9c1e6: 8.31e-07, pd3080: 8.51e-07}}
    - {model: 'canary:zoo/laguna/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.505, pdea36: 5.76e-07, p9c1e6: 9.51e-07, pd3080: 8.84e-07}}
    - {model: 'canary:zoo/laguna/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.498, pdea36: 5.76e-07, p9c1e6: 9.2e-07, pd3080: 7.56e-07}}
    - {model: 'canary:zoo/laguna/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.511, pdea36: 5.76e-07, p9c1e6: 9.67e-07, pd3080: 7.96e-07}}
    - {model: 'canary:zoo/lighton_ocr/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.52, pdea36: 5.82e-07, p9c1e6: 9.1e-07, pd3080: 8.47e-07}}
    - {model: 'canary:zoo/llama/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 7.23e-07, p9c1e6: 0.285, pd3080: 0.389}}
    - {model: 'canary:zoo/llama/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 0.295, pd3080: 0.438}}
    - {model: 'canary:zoo/llama/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 0.319, pd3080: 0.37}}
    - {model: 'canary:zoo/llama/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 0.319, pd3080: 0.37}}
    - {model: 'canary:zoo/llama4/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.501, pdea36: 5.86e-07, p9c1e6: 0.0051, pd3080: 0.00609}}
    - {model: 'canary:zoo/llama4_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.506, pdea36: 5.22e-07, p9c1e6: 1.08e-06, pd3080: 9.34e-07}}
    - {model: 'canary:zoo/llama4_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.414, pdea36: 5.45e-07, p9c1e6: 0.00644, pd3080: 0.00846}}
    - {model: 'canary:zoo/llama4_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.379, pdea36: 5.45e-07, p9c1e6: 0.00546, pd3080: 0.00843}}
    - {model: 'canary:zoo/llama4_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.379, pdea36: 5.45e-07, p9c1e6: 0.00546, pd3080: 0.00843}}
    - {model: 'canary:zoo/llava/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.559, pdea36: 6.45e-07, p9c1e6: 0.321, pd3080: 0.515}}
    - {model: 'canary:zoo/llava_next/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.559, pdea36: 6.45e-07, p9c1e6: 0.321, pd3080: 0.515}}
    - {model: 'canary:zoo/llava_next_video/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.559, pdea36: 6.45e-07, p9c1e6: 0.321, pd3080: 0.515}}
    - {model: 'canary:zoo/llava_onevision/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.637, pdea36: 8.29e-07, p9c1e6: 1.3e-06, pd3080: 1.22e-06}}
    - {model: 'canary:zoo/llava_onevision1_5/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.29, pdea36: 6.29e-07, p9c1e6: 7.99e-07, pd3080: 8.1e-07}}
    - {model: 'canary:zoo/longcat_flash/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.552, pdea36: 1.04e-06, p9c1e6: 0.268, pd3080: 0.367}}
    - {model: 'canary:zoo/longcat_flash/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.546, pdea36: 1.28e-06, p9c1e6: 0.27, pd3080: 0.416}}
    - {model: 'canary:zoo/longcat_flash/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.633, pdea36: 1.28e-06, p9c1e6: 0.332, pd3080: 0.43}}
    - {model: 'canary:zoo/longcat_flash/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.633, pdea36: 1.28e-06, p9c1e6: 0.332, pd3080: 0.43}}
    - {model: 'canary:zoo/megatron-bert/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.251, pdea36: 5.6e-07, p9c1e6: 0.0711, pd3080: 0.121}}
    - {model: 'canary:zoo/megatron-bert/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.236, pdea36: 5.3e-07, p9c1e6: 0.0662, pd3080: 0.119}}
    - {model: 'canary:zoo/mellum/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.519, pdea36: 8.25e-07, p9c1e6: 8.83e-07, pd3080: 7.72e-07}}
    - {model: 'canary:zoo/mellum/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.634, pdea36: 6.33e-07, p9c1e6: 1.02e-06, pd3080: 8.38e-07}}
    - {model: 'canary:zoo/mellum/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.65, pdea36: 6.33e-07, p9c1e6: 1.17e-06, pd3080: 9.43e-07}}
    - {model: 'canary:zoo/mimo_v2_flash/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.572, pdea36: 1.06e-06, p9c1e6: 1.73e-06, pd3080: 1.59e-06}}
    - {model: 'canary:zoo/mimo_v2_flash/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.496, pdea36: 7.22e-07, p9c1e6: 1.39e-06, pd3080: 1.08e-06}}
    - {model: 'canary:zoo/mimo_v2_flash/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.466, pdea36: 7.22e-07, p9c1e6: 1.48e-06, pd3080: 1.11e-06}}
    - {model: 'canary:zoo/minicpm3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.184, pdea36: 5.63e-07, p9c1e6: 0.123, pd3080: 0.134}}
    - {model: 'canary:zoo/minicpm3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.167, pdea36: 5.49e-07, p9c1e6: 0.112, pd3080: 0.133}}
    - {model: 'canary:zoo/minicpm3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.267, pdea36: 5.49e-07, p9c1e6: 0.0984, pd3080: 0.168}}
    - {model: 'canary:zoo/minicpm3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.267, pdea36: 5.49e-07, p9c1e6: 0.0984, pd3080: 0.168}}
    - {model: 'canary:zoo/minicpm5_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.742, pdea36: 8.75e-07, p9c1e6: 0.337, pd3080: 0.514}}
    - {model: 'canary:zoo/minicpm5_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.648, pdea36: 6.45e-07, p9c1e6: 0.311, pd3080: 0.503}}
    - {model: 'canary:zoo/minicpm5_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.648, pdea36: 6.45e-07, p9c1e6: 0.302, pd3080: 0.458}}
    - {model: 'canary:zoo/minicpm5_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.648, pdea36: 6.45e-07, p9c1e6: 0.302, pd3080: 0.458}}
    - {model: 'canary:zoo/minimax_m2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 4.6e-07, p9c1e6: 0.273, pd3080: 0.361}}
    - {model: 'canary:zoo/minimax_m2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.539, pdea36: 4.77e-07, p9c1e6: 0.285, pd3080: 0.376}}
    - {model: 'canary:zoo/minimax_m2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.508, pdea36: 4.77e-07, p9c1e6: 0.267, pd3080: 0.347}}
    - {model: 'canary:zoo/minimax_m2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.508, pdea36: 4.77e-07, p9c1e6: 0.267, pd3080: 0.347}}
    - {model: 'canary:zoo/minimax_m3_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.576, pdea36: 5.31e-07, p9c1e6: 0.187, pd3080: 0.449}}
    - {model: 'canary:zoo/minimax_m3_vl_text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.497, pdea36: 6.04e-07, p9c1e6: 0.224, pd3080: 0.3}}
    - {model: 'canary:zoo/minimax_m3_vl_text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 5.56e-07, p9c1e6: 0.233, pd3080: 0.301}}
    - {model: 'canary:zoo/minimax_m3_vl_text/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 5.56e-07, p9c1e6: 0.263, pd3080: 0.329}}
    - {model: 'canary:zoo/minimax_m3_vl_text/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 5.56e-07, p9c1e6: 0.263, pd3080: 0.329}}
    - {model: 'canary:zoo/ministral/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.571, pdea36: 7.43e-07, p9c1e6: 1.17e-06, pd3080: 9.94e-07}}
    - {model: 'canary:zoo/ministral/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 1.16e-06, pd3080: 1.04e-06}}
    - {model: 'canary:zoo/ministral/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 1.43e-06, pd3080: 1.12e-06}}
    - {model: 'canary:zoo/ministral/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 1.43e-06, pd3080: 1.12e-06}}
    - {model: 'canary:zoo/ministral3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.449, pdea36: 7.43e-07, p9c1e6: 1.16e-06, pd3080: 9.23e-07}}
    - {model: 'canary:zoo/ministral3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.459, pdea36: 8.23e-07, p9c1e6: 1.17e-06, pd3080: 9.37e-07}}
    - {model: 'canary:zoo/ministral3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.459, pdea36: 8.23e-07, p9c1e6: 1.17e-06, pd3080: 9.49e-07}}
    - {model: 'canary:zoo/mistral/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.571, pdea36: 7.43e-07, p9c1e6: 1.18e-06, pd3080: 1.01e-06}}
    - {model: 'canary:zoo/mistral/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.23e-07, p9c1e6: 1.17e-06, pd3080: 1.05e-06}}
    - {model: 'canary:zoo/mistral/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 1.44e-06, pd3080: 1.13e-06}}
    - {model: 'canary:zoo/mistral/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.608, pdea36: 8.23e-07, p9c1e6: 1.44e-06, pd3080: 1.13e-06}}
    - {model: 'canary:zoo/mistral3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.563, pdea36: 6.55e-07, p9c1e6: 1.2e-06, pd3080: 1.02e-06}}
    - {model: 'canary:zoo/mistral4/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 5.54e-07, p9c1e6: 0.176, pd3080: 0.398}}
    - {model: 'canary:zoo/mistral4/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.373, pdea36: 7.59e-07, p9c1e6: 0.182, pd3080: 0.34}}
    - {model: 'canary:zoo/mistral4/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.373, pdea36: 7.57e-07, p9c1e6: 0.182, pd3080: 0.34}}
    - {model: 'canary:zoo/mixtral/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.622, pdea36: 5.01e-07, p9c1e6: 1.38e-06, pd3080: 1.12e-06}}
    - {model: 'canary:zoo/mixtral/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.621, pdea36: 5.75e-07, p9c1e6: 1.4e-06, pd3080: 1.13e-06}}
    - {model: 'canary:zoo/mixtral/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.504, pdea36: 5.75e-07, p9c1e6: 1.64e-06, pd3080: 1.44e-06}}
    - {model: 'canary:zoo/mixtral/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.504, pdea36: 5.75e-07, p9c1e6: 1.64e-06, pd3080: 1.44e-06}}
    - {model: 'canary:zoo/mllama/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.648, pdea36: 5.06e-07, p9c1e6: 0.311, pd3080: 0.44}}
    - {model: 'canary:zoo/mllama/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.607, pdea36: 5.06e-07, p9c1e6: 0.27, pd3080: 0.432}}
    - {model: 'canary:zoo/mllama/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.607, pdea36: 5.06e-07, p9c1e6: 0.27, pd3080: 0.432}}
    - {model: 'canary:zoo/muse_glimmer/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.606, pdea36: 6.84e-07, p9c1e6: 1.33e-06, pd3080: 1.11e-06}}
    - {model: 'canary:zoo/muse_glimmer/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.583, pdea36: 8.26e-07, p9c1e6: 1.42e-06, pd3080: 1.26e-06}}
    - {model: 'canary:zoo/muse_glimmer/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.532, pdea36: 8.26e-07, p9c1e6: 1.59e-06, pd3080: 1.32e-06}}
    - {model: 'canary:zoo/muse_glimmer/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.532, pdea36: 8.26e-07, p9c1e6: 1.59e-06, pd3080: 1.32e-06}}
    - {model: 'canary:zoo/nanochat/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.223, pdea36: 5.94e-07, p9c1e6: 0.0888, pd3080: 0.178}}
    - {model: 'canary:zoo/nanochat/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.26, pdea36: 7.16e-07, p9c1e6: 0.0981, pd3080: 0.216}}
    - {model: 'canary:zoo/nanochat/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.228, pdea36: 7.16e-07, p9c1e6: 0.073, pd3080: 0.197}}
    - {model: 'canary:zoo/nanochat/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.228, pdea36: 7.16e-07, p9c1e6: 0.073, pd3080: 0.197}}
    - {model: 'canary:zoo/nemotron/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.377, pdea36: 5.75e-07, p9c1e6: 0.271, pd3080: 0.401}}
    - {model: 'canary:zoo/nemotron/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.382, pdea36: 5.04e-07, p9c1e6: 0.263, pd3080: 0.389}}
    - {model: 'canary:zoo/nemotron/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.402, pdea36: 5.04e-07, p9c1e6: 0.254, pd3080: 0.328}}
    - {model: 'canary:zoo/nemotron/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.402, pdea36: 5.04e-07, p9c1e6: 0.254, pd3080: 0.328}}
    - {model: 'canary:zoo/olmo/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.469, pdea36: 7.05e-07, p9c1e6: 0.322, pd3080: 0.436}}
    - {model: 'canary:zoo/olmo/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.485, pdea36: 6.3e-07, p9c1e6: 0.33, pd3080: 0.473}}
    - {model: 'canary:zoo/olmo/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 6.3e-07, p9c1e6: 0.312, pd3080: 0.404}}
    - {model: 'canary:zoo/olmo/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 6.3e-07, p9c1e6: 0.312, pd3080: 0.404}}
    - {model: 'canary:zoo/olmo2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.139, pdea36: 7.72e-07, p9c1e6: 0.0394, pd3080: 0.0761}}
    - {model: 'canary:zoo/olmo2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.349, pdea36: 7.47e-07, p9c1e6: 0.193, pd3080: 0.287}}
    - {model: 'canary:zoo/olmo2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.432, pdea36: 7.47e-07, p9c1e6: 0.235, pd3080: 0.269}}
    - {model: 'canary:zoo/olmo2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.432, pdea36: 7.47e-07, p9c1e6: 0.235, pd3080: 0.269}}
    - {model: 'canary:zoo/olmo3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.121, pdea36: 7.72e-07, p9c1e6: 6.34e-07, pd3080: 6.61e-07}}
    - {model: 'canary:zoo/olmo3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.308, pdea36: 7.47e-07, p9c1e6: 7.86e-07, pd3080: 7.56e-07}}
    - {model: 'canary:zoo/olmo3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.331, pdea36: 7.47e-07, p9c1e6: 8.7e-07, pd3080: 8.21e-07}}
    - {model: 'canary:zoo/olmo3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.331, pdea36: 7.47e-07, p9c1e6: 8.7e-07, pd3080: 8.21e-07}}
    - {model: 'canary:zoo/olmoe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.436, pdea36: 6.06e-07, p9c1e6: 0.262, pd3080: 0.386}}
    - {model: 'canary:zoo/olmoe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.382, pdea36: 6.23e-07, p9c1e6: 0.273, pd3080: 0.363}}
    - {model: 'canary:zoo/olmoe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.488, pdea36: 6.31e-07, p9c1e6: 0.311, pd3080: 0.306}}
    - {model: 'canary:zoo/olmoe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.488, pdea36: 6.31e-07, p9c1e6: 0.311, pd3080: 0.306}}
    - {model: 'canary:zoo/opt/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.275, pdea36: 4.05e-07, p9c1e6: 0.173, pd3080: 0.198}}
    - {model: 'canary:zoo/opt/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.371, pdea36: 3.79e-07, p9c1e6: 0.143, pd3080: 0.225}}
    - {model: 'canary:zoo/ovis2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.497, pdea36: 6.91e-07, p9c1e6: 1.44e-06, pd3080: 1.26e-06}}
    - {model: 'canary:zoo/ovis2_5/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.505, pdea36: 4.2e-07, p9c1e6: 9.46e-07, pd3080: 8.95e-07}}
    - {model: 'canary:zoo/paddleocr_vl/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 7.23e-07, p9c1e6: 0.285, pd3080: 0.389}}
    - {model: 'canary:zoo/paddleocr_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.571, pdea36: 7.43e-07, p9c1e6: 0.291, pd3080: 0.415}}
    - {model: 'canary:zoo/paddleocr_vl/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.599, pdea36: 7.43e-07, p9c1e6: 0.322, pd3080: 0.336}}
    - {model: 'canary:zoo/paddleocr_vl/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.599, pdea36: 7.43e-07, p9c1e6: 0.322, pd3080: 0.336}}
    - {model: 'canary:zoo/param2moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.67, pdea36: 7.07e-07, p9c1e6: 0.322, pd3080: 0.51}}
    - {model: 'canary:zoo/param2moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.475, pdea36: 6.69e-07, p9c1e6: 0.28, pd3080: 0.459}}
    - {model: 'canary:zoo/param2moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.475, pdea36: 6.69e-07, p9c1e6: 0.28, pd3080: 0.459}}
    - {model: 'canary:zoo/persimmon/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.491, pdea36: 6.24e-07, p9c1e6: 0.188, pd3080: 0.263}}
    - {model: 'canary:zoo/persimmon/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 6.91e-07, p9c1e6: 0.0949, pd3080: 0.159}}
    - {model: 'canary:zoo/persimmon/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.309, pdea36: 6.91e-07, p9c1e6: 0.0976, pd3080: 0.11}}
    - {model: 'canary:zoo/persimmon/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.309, pdea36: 6.91e-07, p9c1e6: 0.0976, pd3080: 0.11}}
    - {model: 'canary:zoo/phi/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0957, pdea36: 5.4e-07, p9c1e6: 0.051, pd3080: 0.0858}}
    - {model: 'canary:zoo/phi/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.196, pdea36: 4.82e-07, p9c1e6: 0.139, pd3080: 0.191}}
    - {model: 'canary:zoo/phi/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.219, pdea36: 4.82e-07, p9c1e6: 0.178, pd3080: 0.167}}
    - {model: 'canary:zoo/phi/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.219, pdea36: 4.82e-07, p9c1e6: 0.178, pd3080: 0.167}}
    - {model: 'canary:zoo/phi3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.612, pdea36: 9.49e-07, p9c1e6: 1.34e-06, pd3080: 1.19e-06}}
    - {model: 'canary:zoo/phi3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.593, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.23e-06}}
    - {model: 'canary:zoo/phi3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.566, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.3e-06}}
    - {model: 'canary:zoo/phi3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.566, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.3e-06}}
    - {model: 'canary:zoo/phi4_multimodal/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.612, pdea36: 9.49e-07, p9c1e6: 1.34e-06, pd3080: 1.19e-06}}
    - {model: 'canary:zoo/phi4_multimodal/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.593, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.23e-06}}
    - {model: 'canary:zoo/phi4_multimodal/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.566, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.3e-06}}
    - {model: 'canary:zoo/phi4_multimodal/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.566, pdea36: 7.88e-07, p9c1e6: 1.35e-06, pd3080: 1.3e-06}}
    - {model: 'canary:zoo/pp_chart2table/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.615, pdea36: 8.17e-07, p9c1e6: 1.29e-06, pd3080: 1.21e-06}}
    - {model: 'canary:zoo/qianfan_ocr/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.524, pdea36: 5.47e-07, p9c1e6: 8.16e-07, pd3080: 8.53e-07}}
    - {model: 'canary:zoo/qwen2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.53, pdea36: 5.87e-07, p9c1e6: 1.25e-06, pd3080: 1.36e-06}}
    - {model: 'canary:zoo/qwen2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.533, pdea36: 6.52e-07, p9c1e6: 1.26e-06, pd3080: 1.31e-06}}
    - {model: 'canary:zoo/qwen2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_5_omni_thinker/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.502, pdea36: 6.52e-07, p9c1e6: 1.25e-06, pd3080: 1.31e-06}}
    - {model: 'canary:zoo/qwen2_5_omni_thinker/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.537, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_5_omni_thinker/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.537, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_5_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.533, pdea36: 6.52e-07, p9c1e6: 1.26e-06, pd3080: 1.31e-06}}
    - {model: 'canary:zoo/qwen2_5_vl/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_5_vl/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.553, pdea36: 7.45e-07, p9c1e6: 1.56e-06, pd3080: 1.57e-06}}
    - {model: 'canary:zoo/qwen2_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.564, pdea36: 5.03e-07, p9c1e6: 1.53e-06, pd3080: 1.42e-06}}
    - {model: 'canary:zoo/qwen2_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.606, pdea36: 5.03e-07, p9c1e6: 1.98e-06, pd3080: 2.11e-06}}
    - {model: 'canary:zoo/qwen2_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.606, pdea36: 5.03e-07, p9c1e6: 1.98e-06, pd3080: 2.11e-06}}
    - {model: 'canary:zoo/qwen2_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.533, pdea36: 6.52e-07, p9c1e6: 1.26e-06, pd3080: 1.31e-06}}
    - {model: 'canary:zoo/qwen2_vl/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen2_vl/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.581, pdea36: 6.52e-07, p9c1e6: 1.89e-06, pd3080: 1.72e-06}}
    - {model: 'canary:zoo/qwen3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.505, pdea36: 7.65e-07, p9c1e6: 7.9e-07, pd3080: 6.97e-07}}
    - {model: 'canary:zoo/qwen3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.518, pdea36: 8.23e-07, p9c1e6: 8.45e-07, pd3080: 7.25e-07}}
    - {model: 'canary:zoo/qwen3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.514, pdea36: 8.23e-07, p9c1e6: 1.02e-06, pd3080: 9.32e-07}}
    - {model: 'canary:zoo/qwen3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.514, pdea36: 8.23e-07, p9c1e6: 1.02e-06, pd3080: 9.32e-07}}
    - {model: 'canary:zoo/qwen3_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.448, pdea36: 6.07e-07, p9c1e6: 1.14e-06, pd3080: 8.14e-07}}
    - {model: 'canary:zoo/qwen3_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.443, pdea36: 6.19e-07, p9c1e6: 1.08e-06, pd3080: 8.12e-07}}
    - {model: 'canary:zoo/qwen3_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 6.19e-07, p9c1e6: 1.28e-06, pd3080: 1.1e-06}}
    - {model: 'canary:zoo/qwen3_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.543, pdea36: 6.19e-07, p9c1e6: 1.28e-06, pd3080: 1.1e-06}}
    - {model: 'canary:zoo/qwen3_vl/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.488, pdea36: 4.98e-07, p9c1e6: 0.247, pd3080: 0.265}}
    - {model: 'canary:zoo/qwen3_vl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.548, pdea36: 6.2e-07, p9c1e6: 0.285, pd3080: 0.378}}
    - {model: 'canary:zoo/qwen3_vl/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 6.2e-07, p9c1e6: 0.289, pd3080: 0.422}}
    - {model: 'canary:zoo/qwen3_vl/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.544, pdea36: 6.2e-07, p9c1e6: 0.289, pd3080: 0.422}}
    - {model: 'canary:zoo/qwen3_vl_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.538, pdea36: 5.82e-07, p9c1e6: 0.242, pd3080: 0.361}}
    - {model: 'canary:zoo/qwen3_vl_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.554, pdea36: 7.77e-07, p9c1e6: 0.309, pd3080: 0.38}}
    - {model: 'canary:zoo/qwen3_vl_moe/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 8.02e-07, p9c1e6: 0.336, pd3080: 0.469}}
    - {model: 'canary:zoo/qwen3_vl_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.582, pdea36: 8.02e-07, p9c1e6: 0.336, pd3080: 0.469}}
    - {model: 'canary:zoo/rembert/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.175, pdea36: 4.71e-07, p9c1e6: 0.0912, pd3080: 0.0768}}
    - {model: 'canary:zoo/roc_bert/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.244, pdea36: 6.3e-07, p9c1e6: 0.0733, pd3080: 0.0954}}
    - {model: 'canary:zoo/roc_bert/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0581, pdea36: 4.53e-07, p9c1e6: 0.0235, pd3080: 0.0327}}
    - {model: 'canary:zoo/sarvam_mla/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.569, pdea36: 6.55e-07, p9c1e6: 0.268, pd3080: 0.391}}
    - {model: 'canary:zoo/sarvam_mla/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.479, pdea36: 8.94e-07, p9c1e6: 0.308, pd3080: 0.336}}
    - {model: 'canary:zoo/sarvam_mla/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.479, pdea36: 8.94e-07, p9c1e6: 0.308, pd3080: 0.336}}
    - {model: 'canary:zoo/sarvam_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.67, pdea36: 7.18e-07, p9c1e6: 0.321, pd3080: 0.509}}
    - {model: 'canary:zoo/sarvam_moe/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.5, pdea36: 6.59e-07, p9c1e6: 0.292, pd3080: 0.485}}
    - {model: 'canary:zoo/sarvam_moe/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.5, pdea36: 6.59e-07, p9c1e6: 0.292, pd3080: 0.485}}
    - {model: 'canary:zoo/seed_oss/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.595, pdea36: 6.82e-07, p9c1e6: 0.286, pd3080: 0.401}}
    - {model: 'canary:zoo/seed_oss/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.554, pdea36: 5.78e-07, p9c1e6: 0.28, pd3080: 0.415}}
    - {model: 'canary:zoo/seed_oss/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.603, pdea36: 5.78e-07, p9c1e6: 0.295, pd3080: 0.39}}
    - {model: 'canary:zoo/seed_oss/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.603, pdea36: 5.78e-07, p9c1e6: 0.295, pd3080: 0.39}}
    - {model: 'canary:zoo/smollm3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.541, pdea36: 7.67e-07, p9c1e6: 1.53e-06, pd3080: 1.53e-06}}
    - {model: 'canary:zoo/smollm3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.516, pdea36: 8.38e-07, p9c1e6: 1.61e-06, pd3080: 1.57e-06}}
    - {model: 'canary:zoo/smollm3/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.563, pdea36: 8.38e-07, p9c1e6: 2.09e-06, pd3080: 2.21e-06}}
    - {model: 'canary:zoo/smollm3/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.563, pdea36: 8.38e-07, p9c1e6: 2.09e-06, pd3080: 2.21e-06}}
    - {model: 'canary:zoo/smolvlm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.585, pdea36: 7.91e-07, p9c1e6: 0.327, pd3080: 0.459}}
    - {model: 'canary:zoo/solar_open/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.678, pdea36: 9.12e-07, p9c1e6: 0.317, pd3080: 0.478}}
    - {model: 'canary:zoo/solar_open/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.541, pdea36: 5.57e-07, p9c1e6: 0.291, pd3080: 0.491}}
    - {model: 'canary:zoo/solar_open/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.569, pdea36: 5.57e-07, p9c1e6: 0.292, pd3080: 0.435}}
    - {model: 'canary:zoo/solar_open/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.569, pdea36: 5.57e-07, p9c1e6: 0.292, pd3080: 0.435}}
    - {model: 'canary:zoo/stablelm/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0502, pdea36: 5.68e-07, p9c1e6: 0.0365, pd3080: 0.0379}}
    - {model: 'canary:zoo/stablelm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.341, pdea36: 7.29e-07, p9c1e6: 0.254, pd3080: 0.243}}
    - {model: 'canary:zoo/stablelm/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.322, pdea36: 7.29e-07, p9c1e6: 0.271, pd3080: 0.29}}
    - {model: 'canary:zoo/stablelm/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.322, pdea36: 7.29e-07, p9c1e6: 0.271, pd3080: 0.29}}
    - {model: 'canary:zoo/starcoder2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.378, pdea36: 5.65e-07, p9c1e6: 8.95e-07, pd3080: 8.03e-07}}
    - {model: 'canary:zoo/starcoder2/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.362, pdea36: 5.16e-07, p9c1e6: 8.73e-07, pd3080: 7.99e-07}}
    - {model: 'canary:zoo/starcoder2/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.434, pdea36: 5.16e-07, p9c1e6: 1.27e-06, pd3080: 1.07e-06}}
    - {model: 'canary:zoo/starcoder2/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.434, pdea36: 5.16e-07, p9c1e6: 1.27e-06, pd3080: 1.07e-06}}
    - {model: 'canary:zoo/step3p7/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.54, pdea36: 8.08e-07, p9c1e6: 9.96e-07, pd3080: 9.07e-07}}
    - {model: 'canary:zoo/step3p7/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.562, pdea36: 1.15e-06, p9c1e6: 1.04e-06, pd3080: 9.95e-07}}
    - {model: 'canary:zoo/step3p7/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.575, pdea36: 1.15e-06, p9c1e6: 1.09e-06, pd3080: 1.09e-06}}
    - {model: 'canary:zoo/step3p7/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.575, pdea36: 1.15e-06, p9c1e6: 1.09e-06, pd3080: 1.09e-06}}
    - {model: 'canary:zoo/vaultgemma/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.339, pdea36: 6.1e-07, p9c1e6: 5.64e-07, pd3080: 5.45e-07}}
    - {model: 'canary:zoo/vaultgemma/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.36, pdea36: 6.17e-07, p9c1e6: 7.03e-07, pd3080: 7.01e-07}}
    - {model: 'canary:zoo/vaultgemma/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.39, pdea36: 6.17e-07, p9c1e6: 1.0e-06, pd3080: 8.45e-07}}
    - {model: 'canary:zoo/vaultgemma/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.39, pdea36: 6.17e-07, p9c1e6: 1.0e-06, pd3080: 8.45e-07}}
    - {model: 'canary:zoo/video_llama_3/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.527, pdea36: 6.68e-07, p9c1e6: 1.38e-06, pd3080: 1.21e-06}}
    - {model: 'canary:zoo/video_llava/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.559, pdea36: 6.45e-07, p9c1e6: 0.321, pd3080: 0.515}}
    - {model: 'canary:zoo/vipllava/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.559, pdea36: 6.45e-07, p9c1e6: 0.321, pd3080: 0.515}}
    - {model: 'canary:zoo/youtu/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.445, pdea36: 5.49e-07, p9c1e6: 0.196, pd3080: 0.26}}
    - {model: 'canary:zoo/youtu/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.413, pdea36: 6.2e-07, p9c1e6: 0.248, pd3080: 0.311}}
    - {model: 'canary:zoo/youtu/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.468, pdea36: 6.2e-07, p9c1e6: 0.245, pd3080: 0.304}}
    - {model: 'canary:zoo/youtu/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.468, pdea36: 6.2e-07, p9c1e6: 0.245, pd3080: 0.304}}

- reason: with no position_ids, Bamba counts each call from 0 (bamba-positions)
  engine: transformers
  shows:
    - {model: 'canary:zoo/bamba/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.49, pdea36: 5.15e-07, p9c1e6: 0.511, pd3080: 0.719}}
    - {model: 'canary:zoo/bamba/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.22, pdea36: 5.15e-07, p9c1e6: 0.323, pd3080: 0.281}}
    - {model: 'canary:zoo/bamba/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.458, pdea36: 5.15e-07, p9c1e6: 0.305, pd3080: 0.365}}
    - {model: 'canary:zoo/bamba/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.392, pdea36: 5.15e-07, p9c1e6: 0.364, pd3080: 0.44}}
    - {model: 'canary:zoo/bamba/plain', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.238, pdea36: 5.72e-07, p9c1e6: 0.367, pd3080: 0.295}}
    - {model: 'canary:zoo/bamba/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.198, pdea36: 5.72e-07, p9c1e6: 0.351, pd3080: 0.272}}
    - {model: 'canary:zoo/bamba/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.262, pdea36: 5.72e-07, p9c1e6: 0.235, pd3080: 0.287}}
    - {model: 'canary:zoo/bamba/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.219, pdea36: 5.72e-07, p9c1e6: 0.274, pd3080: 0.226}}
    - {model: 'canary:zoo/bamba/rope', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.311, pdea36: 5.72e-07, p9c1e6: 0.444, pd3080: 0.352}}
    - {model: 'canary:zoo/bamba/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.219, pdea36: 5.72e-07, p9c1e6: 0.421, pd3080: 0.313}}
    - {model: 'canary:zoo/bamba/rope', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.327, pdea36: 5.72e-07, p9c1e6: 0.3, pd3080: 0.341}}
    - {model: 'canary:zoo/bamba/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.281, pdea36: 5.72e-07, p9c1e6: 0.359, pd3080: 0.257}}
    - {model: 'canary:zoo/bamba/rope-parameters', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.311, pdea36: 5.72e-07, p9c1e6: 0.444, pd3080: 0.352}}
    - {model: 'canary:zoo/bamba/rope-parameters', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.219, pdea36: 5.72e-07, p9c1e6: 0.421, pd3080: 0.313}}
    - {model: 'canary:zoo/bamba/rope-parameters', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.327, pdea36: 5.72e-07, p9c1e6: 0.3, pd3080: 0.341}}
    - {model: 'canary:zoo/bamba/rope-parameters', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.281, pdea36: 5.72e-07, p9c1e6: 0.359, pd3080: 0.257}}

- reason: generate counts positions from 0, and RoBERTa from after its padding id (roberta-generate)
  engine: transformers
  shows:
    - {model: 'canary:zoo/camembert/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.501, pdea36: 0.728, p9c1e6: 0.376, pd3080: 0.409}}
    - {model: 'canary:zoo/camembert/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 7.73e-07, p9c1e6: 0.0778, pd3080: 0.117}}
    - {model: 'canary:zoo/camembert/options', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 3.05e-07, p9c1e6: 0.0752, pd3080: 0.11}}
    - {model: 'canary:zoo/camembert/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.511, pdea36: 0.654, p9c1e6: 0.365, pd3080: 0.395}}
    - {model: 'canary:zoo/camembert/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 6.48e-07, p9c1e6: 0.0759, pd3080: 0.113}}
    - {model: 'canary:zoo/camembert/plain', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 2.98e-07, p9c1e6: 0.0753, pd3080: 0.103}}
    - {model: 'canary:zoo/data2vec-text/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.394, pdea36: 0.436, p9c1e6: 0.323, pd3080: 0.352}}
    - {model: 'canary:zoo/data2vec-text/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.194, pdea36: 5.93e-07, p9c1e6: 0.075, pd3080: 0.134}}
    - {model: 'canary:zoo/data2vec-text/options', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.186, pdea36: 2.96e-07, p9c1e6: 0.0667, pd3080: 0.134}}
    - {model: 'canary:zoo/data2vec-text/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.356, pdea36: 0.407, p9c1e6: 0.302, pd3080: 0.32}}
    - {model: 'canary:zoo/data2vec-text/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.172, pdea36: 5.13e-07, p9c1e6: 0.0691, pd3080: 0.124}}
    - {model: 'canary:zoo/data2vec-text/plain', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.167, pdea36: 2.89e-07, p9c1e6: 0.0634, pd3080: 0.124}}
    - {model: 'canary:zoo/roberta-prelayernorm/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.564, pdea36: 0.798, p9c1e6: 0.573, pd3080: 0.624}}
    - {model: 'canary:zoo/roberta-prelayernorm/options', paths: [padded, flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.325, pdea36: 3.54e-07, p9c1e6: 0.126, pd3080: 0.214}}
    - {model: 'canary:zoo/roberta-prelayernorm/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.494, pdea36: 0.792, p9c1e6: 0.522, pd3080: 0.581}}
    - {model: 'canary:zoo/roberta-prelayernorm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.288, pdea36: 4.2e-07, p9c1e6: 0.112, pd3080: 0.202}}
    - {model: 'canary:zoo/roberta-prelayernorm/plain', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.288, pdea36: 3.28e-07, p9c1e6: 0.109, pd3080: 0.202}}
    - {model: 'canary:zoo/roberta/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.501, pdea36: 0.728, p9c1e6: 0.376, pd3080: 0.409}}
    - {model: 'canary:zoo/roberta/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 7.73e-07, p9c1e6: 0.0778, pd3080: 0.117}}
    - {model: 'canary:zoo/roberta/options', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 3.05e-07, p9c1e6: 0.0752, pd3080: 0.11}}
    - {model: 'canary:zoo/roberta/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.511, pdea36: 0.654, p9c1e6: 0.365, pd3080: 0.395}}
    - {model: 'canary:zoo/roberta/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 6.48e-07, p9c1e6: 0.0759, pd3080: 0.113}}
    - {model: 'canary:zoo/roberta/plain', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 2.98e-07, p9c1e6: 0.0753, pd3080: 0.103}}
    - {model: 'canary:zoo/xlm-roberta-xl/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.686, pdea36: 0.602, p9c1e6: 0.496, pd3080: 0.51}}
    - {model: 'canary:zoo/xlm-roberta-xl/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.415, pdea36: 5.23e-07, p9c1e6: 0.113, pd3080: 0.177}}
    - {model: 'canary:zoo/xlm-roberta-xl/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.441, pdea36: 3.41e-07, p9c1e6: 0.112, pd3080: 0.137}}
    - {model: 'canary:zoo/xlm-roberta-xl/options', paths: [speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.415, pdea36: 3.41e-07, p9c1e6: 0.112, pd3080: 0.137}}
    - {model: 'canary:zoo/xlm-roberta-xl/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.7, pdea36: 0.581, p9c1e6: 0.511, pd3080: 0.513}}
    - {model: 'canary:zoo/xlm-roberta-xl/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.417, pdea36: 5.14e-07, p9c1e6: 0.109, pd3080: 0.172}}
    - {model: 'canary:zoo/xlm-roberta-xl/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.44, pdea36: 3.25e-07, p9c1e6: 0.109, pd3080: 0.136}}
    - {model: 'canary:zoo/xlm-roberta-xl/plain', paths: [speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.417, pdea36: 3.25e-07, p9c1e6: 0.109, pd3080: 0.136}}
    - {model: 'canary:zoo/xlm-roberta/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.501, pdea36: 0.728, p9c1e6: 0.376, pd3080: 0.409}}
    - {model: 'canary:zoo/xlm-roberta/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 7.73e-07, p9c1e6: 0.0778, pd3080: 0.117}}
    - {model: 'canary:zoo/xlm-roberta/options', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.264, pdea36: 3.05e-07, p9c1e6: 0.0752, pd3080: 0.11}}
    - {model: 'canary:zoo/xlm-roberta/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.511, pdea36: 0.654, p9c1e6: 0.365, pd3080: 0.395}}
    - {model: 'canary:zoo/xlm-roberta/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 6.48e-07, p9c1e6: 0.0759, pd3080: 0.113}}
    - {model: 'canary:zoo/xlm-roberta/plain', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.276, pdea36: 2.98e-07, p9c1e6: 0.0753, pd3080: 0.103}}
    - {model: 'canary:zoo/xmod/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.753, pdea36: 0.881, p9c1e6: 0.695, pd3080: 0.778}}
    - {model: 'canary:zoo/xmod/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.485, pdea36: 6.59e-07, p9c1e6: 0.17, pd3080: 0.294}}
    - {model: 'canary:zoo/xmod/options', paths: [flags, speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.415, pdea36: 3.6e-07, p9c1e6: 0.175, pd3080: 0.294}}
    - {model: 'canary:zoo/xmod/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.515, pdea36: 0.705, p9c1e6: 0.495, pd3080: 0.621}}
    - {model: 'canary:zoo/xmod/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.304, pdea36: 7.31e-07, p9c1e6: 0.0963, pd3080: 0.153}}
    - {model: 'canary:zoo/xmod/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.343, pdea36: 4.18e-07, p9c1e6: 0.0975, pd3080: 0.151}}
    - {model: 'canary:zoo/xmod/plain', paths: [speculative, resumed], precision: float32, kind: size, errors: {pb2646: 0.304, pdea36: 4.18e-07, p9c1e6: 0.0975, pd3080: 0.128}}

- reason: inputs_embeds are not scaled as the model's own embeddings are (falcon-h1-embeddings)
  engine: transformers
  shows:
    - {model: 'canary:zoo/falcon_h1/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.172, pdea36: 0.0237, p9c1e6: 0.0526, pd3080: 0.285}}
    - {model: 'canary:zoo/falcon_h1/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.0433, pdea36: 0.0219, p9c1e6: 0.052, pd3080: 0.0507}}
    - {model: 'canary:zoo/falcon_h1/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.0433, pdea36: 0.0219, p9c1e6: 0.0504, pd3080: 0.0479}}
    - {model: 'canary:zoo/falcon_h1/rope-parameters', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.0433, pdea36: 0.0219, p9c1e6: 0.0504, pd3080: 0.0479}}
    - {model: 'canary:zoo/mvp/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.732, pdea36: 0.434, p9c1e6: 0.644, pd3080: 0.671}}

- reason: a step of several tokens starts its scan from zeros (mamba-scan, jamba-scan)
  engine: transformers
  shows:
    - {model: 'canary:mamba', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.463, pdea36: 4.45e-07, pc2c89: 0.779, pc0a2f: 0.885, pb9735: 0.608, p4ccf4: 4.77e-07}}
    - {model: 'canary:mamba', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.26, pdea36: 4.93e-07, pc2c89: 0.264, pc0a2f: 0.198, pb9735: 0.327, p4ccf4: 0.0524}}
    - {model: 'canary:mamba', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.486, pdea36: 4.45e-07, pc2c89: 0.691, pc0a2f: 0.592, pb9735: 0.739, p4ccf4: 0.0253}}
    - {model: 'canary:zoo/falcon_mamba/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.619, pdea36: 3.18e-07, p9c1e6: 0.939, pd3080: 0.837}}
    - {model: 'canary:zoo/falcon_mamba/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.309, pdea36: 3.64e-07, p9c1e6: 0.248, pd3080: 0.314}}
    - {model: 'canary:zoo/falcon_mamba/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.853, pdea36: 3.18e-07, p9c1e6: 0.659, pd3080: 0.894}}
    - {model: 'canary:zoo/falcon_mamba/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.655, pdea36: 1.24e-06, p9c1e6: 0.957, pd3080: 0.858}}
    - {model: 'canary:zoo/falcon_mamba/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.244, pdea36: 8.63e-07, p9c1e6: 0.258, pd3080: 0.328}}
    - {model: 'canary:zoo/falcon_mamba/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.937, pdea36: 1.24e-06, p9c1e6: 0.655, pd3080: 0.927}}
    - {model: 'canary:zoo/jamba/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.34, pdea36: 9.3e-07, p9c1e6: 0.788, pd3080: 0.7}}
    - {model: 'canary:zoo/jamba/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.279, pdea36: 8.86e-07, p9c1e6: 0.199, pd3080: 0.24}}
    - {model: 'canary:zoo/jamba/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.611, pdea36: 9.25e-07, p9c1e6: 0.564, pd3080: 0.844}}
    - {model: 'canary:zoo/jamba/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.266, pdea36: 7.07e-07, p9c1e6: 0.786, pd3080: 0.692}}
    - {model: 'canary:zoo/jamba/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.201, pdea36: 6.2e-07, p9c1e6: 0.218, pd3080: 0.209}}
    - {model: 'canary:zoo/jamba/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.597, pdea36: 7.07e-07, p9c1e6: 0.593, pd3080: 0.857}}
    - {model: 'canary:zoo/mamba/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.83, pdea36: 3.13e-07, p9c1e6: 1.02, pd3080: 0.966}}
    - {model: 'canary:zoo/mamba/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.555, pdea36: 6.6e-07, p9c1e6: 0.246, pd3080: 0.338}}
    - {model: 'canary:zoo/mamba/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.05, pdea36: 3.13e-07, p9c1e6: 0.684, pd3080: 1.01}}
    - {model: 'canary:zoo/mamba/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.749, pdea36: 1.24e-06, p9c1e6: 1.04, pd3080: 0.946}}
    - {model: 'canary:zoo/mamba/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.558, pdea36: 5.45e-07, p9c1e6: 0.29, pd3080: 0.326}}
    - {model: 'canary:zoo/mamba/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.03, pdea36: 1.24e-06, p9c1e6: 0.684, pd3080: 1.02}}
    - {model: 'canary:zoo/zamba/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.724, pdea36: 1.68e-06, p9c1e6: 1.02, pd3080: 1.02}}
    - {model: 'canary:zoo/zamba/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.491, pdea36: 1.29e-06, p9c1e6: 0.26, pd3080: 0.417}}
    - {model: 'canary:zoo/zamba/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.837, pdea36: 3.54e-06, p9c1e6: 1.04, pd3080: 1.02}}
    - {model: 'canary:zoo/zamba/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.43, pdea36: 3.54e-06, p9c1e6: 0.258, pd3080: 0.381}}

- reason: GIT widens its mask for an image that is not there (git-mask)
  engine: transformers
  shows:
    - {model: 'canary:zoo/git/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.655, pdea36: 0.853, p9c1e6: 0.425, pd3080: 0.54}}
    - {model: 'canary:zoo/git/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.638, pdea36: 0.83, p9c1e6: 0.418, pd3080: 0.519}}

- reason: GPT-Neo's window is placed at the end of a static cache (gpt-neo-static)
  engine: transformers
  shows:
    - {model: 'canary:zoo/gpt_neo/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.74e-06, pdea36: 2.42e-07, p9c1e6: 0.00137, pd3080: 0.073}}
    - {model: 'canary:zoo/gpt_neo/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 2.18e-06, pdea36: 2.58e-07, p9c1e6: 0.00143, pd3080: 0.0765}}

- reason: a static cache advances Inkling's offset before it is read (inkling-static)
  engine: transformers
  shows:
    - {model: 'canary:zoo/inkling_mm_model/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.368, pdea36: 5.13e-07, p9c1e6: 0.0599, pd3080: 0.215}}
    - {model: 'canary:zoo/inkling_text/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.381, pdea36: 4.85e-07, p9c1e6: 0.0998, pd3080: 0.191}}

- reason: Kolibri's indexer takes all padding to be on the left (kolibri-right-padding)
  engine: transformers
  shows:
    - {model: 'canary:zoo/kolibri1_1/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.897, pdea36: 0.214, p9c1e6: 0.249, pd3080: 0.00964}}
    - {model: 'canary:zoo/kolibri1_1/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.944, pdea36: 0.321, p9c1e6: 0.275, pd3080: 0.00821}}
    - {model: 'canary:zoo/kolibri1_1/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.9, pdea36: 0.321, p9c1e6: 0.327, pd3080: 0.015}}
    - {model: 'canary:zoo/kolibri1_1/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.9, pdea36: 0.321, p9c1e6: 0.327, pd3080: 0.015}}

- reason: Kosmos-2.5's generate counts padding as positions (kosmos-padding)
  engine: transformers
  shows:
    - {model: 'canary:zoo/kosmos-2.5/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.15, pdea36: 5.19e-07, p9c1e6: 0.045, pd3080: 0.0768}}
    - {model: 'canary:zoo/kosmos-2.5/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.103, pdea36: 3.75e-07, p9c1e6: 0.0336, pd3080: 0.0866}}

- reason: Kosmos-2.5's packed prompts see each other (kosmos-packing)
  engine: transformers
  shows:
    - {model: 'canary:zoo/kosmos-2.5/options', paths: [packed], precision: float32, kind: size, errors: {pb2646: 0.476, pdea36: 3.66e-07, p9c1e6: 0.405, pd3080: 0.436}}
    - {model: 'canary:zoo/kosmos-2.5/plain', paths: [packed], precision: float32, kind: size, errors: {pb2646: 1.31, pdea36: 3.73e-07, p9c1e6: 0.688, pd3080: 0.724}}

- reason: Llama 4's attention temperature follows the column, not the position (llama4-temperature)
  engine: transformers
  shows:
    - {model: 'canary:zoo/llama4/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0215, pdea36: 5.86e-07, p9c1e6: 1.1e-06, pd3080: 0.0177}}
    - {model: 'canary:zoo/llama4/plain', paths: [packed], precision: float32, kind: size, errors: {pb2646: 1.01e-06, pdea36: 4.92e-07, p9c1e6: 0.00791, pd3080: 0.00931}}
    - {model: 'canary:zoo/llama4_text/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0145, pdea36: 5.45e-07, p9c1e6: 1.05e-06, pd3080: 0.0216}}
    - {model: 'canary:zoo/llama4_text/plain', paths: [packed], precision: float32, kind: size, errors: {pb2646: 7.03e-07, pdea36: 5.43e-07, p9c1e6: 0.00896, pd3080: 0.0115}}
    - {model: 'canary:zoo/llama4_text/rope', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0143, pdea36: 5.45e-07, p9c1e6: 1.08e-06, pd3080: 0.0714}}
    - {model: 'canary:zoo/llama4_text/rope', paths: [packed], precision: float32, kind: size, errors: {pb2646: 8.03e-07, pdea36: 5.43e-07, p9c1e6: 0.00873, pd3080: 0.0117}}
    - {model: 'canary:zoo/llama4_text/rope-parameters', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0143, pdea36: 5.45e-07, p9c1e6: 1.08e-06, pd3080: 0.0714}}
    - {model: 'canary:zoo/llama4_text/rope-parameters', paths: [packed], precision: float32, kind: size, errors: {pb2646: 8.03e-07, pdea36: 5.43e-07, p9c1e6: 0.00873, pd3080: 0.0117}}

- reason: the cache applies sliding_window, and the mask does not (moshi-window)
  engine: transformers
  shows:
    - {model: 'canary:zoo/moshi/plain', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 6.25e-07, pdea36: 3.0e-07, p9c1e6: 0.861, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.02e-06, pdea36: 3.0e-07, p9c1e6: 0.79, pd3080: 0.102}}
    - {model: 'canary:zoo/moshi/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.609, pdea36: 7.33e-07, p9c1e6: 0.289, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 8.05e-07, pdea36: 3.0e-07, p9c1e6: 0.3, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 8.84e-07, pdea36: 3.0e-07, p9c1e6: 0.679, pd3080: 0.152}}
    - {model: 'canary:zoo/moshi/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 9.01e-07, pdea36: 3.0e-07, p9c1e6: 0.816, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/plain', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 9.7e-07, pdea36: 3.0e-07, p9c1e6: 0.861, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/rope', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 6.46e-07, pdea36: 3.0e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.04e-06, pdea36: 3.0e-07, p9c1e6: 0.8, pd3080: 0.023}}
    - {model: 'canary:zoo/moshi/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.591, pdea36: 7.33e-07, p9c1e6: 0.28, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.04e-06, pdea36: 3.0e-07, p9c1e6: 0.306, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 9.13e-07, pdea36: 3.0e-07, p9c1e6: 0.691, pd3080: 0.0423}}
    - {model: 'canary:zoo/moshi/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 9.28e-07, pdea36: 3.0e-07, p9c1e6: 0.785, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 9.5e-07, pdea36: 3.0e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 6.46e-07, pdea36: 3.0e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.04e-06, pdea36: 3.0e-07, p9c1e6: 0.8, pd3080: 0.023}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.591, pdea36: 7.33e-07, p9c1e6: 0.28, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.04e-06, pdea36: 3.0e-07, p9c1e6: 0.306, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 9.13e-07, pdea36: 3.0e-07, p9c1e6: 0.691, pd3080: 0.0423}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 9.28e-07, pdea36: 3.0e-07, p9c1e6: 0.785, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 9.5e-07, pdea36: 3.0e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 5.54e-07, pdea36: 2.9e-07, p9c1e6: 0.83, pd3080: 0.159}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 9.96e-07, pdea36: 2.9e-07, p9c1e6: 0.801, pd3080: 0.111}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.416, pdea36: 5.95e-07, p9c1e6: 0.237, pd3080: 0.153}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 8.17e-07, pdea36: 2.92e-07, p9c1e6: 0.272, pd3080: 0.154}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 9.77e-07, pdea36: 2.92e-07, p9c1e6: 0.645, pd3080: 0.154}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 7.61e-07, pdea36: 2.92e-07, p9c1e6: 0.769, pd3080: 0.159}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/options', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 7.64e-07, pdea36: 2.92e-07, p9c1e6: 0.83, pd3080: 0.159}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 6.98e-07, pdea36: 3.16e-07, p9c1e6: 0.895, pd3080: 0.168}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.03e-06, pdea36: 3.16e-07, p9c1e6: 0.862, pd3080: 0.132}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.473, pdea36: 6.12e-07, p9c1e6: 0.251, pd3080: 0.163}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 9.51e-07, pdea36: 3.16e-07, p9c1e6: 0.287, pd3080: 0.163}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 8.98e-07, pdea36: 3.16e-07, p9c1e6: 0.822, pd3080: 0.168}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.06e-06, pdea36: 3.16e-07, p9c1e6: 0.684, pd3080: 0.158}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/plain', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 9.33e-07, pdea36: 3.36e-07, p9c1e6: 0.895, pd3080: 0.168}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 7.06e-07, pdea36: 3.16e-07, p9c1e6: 0.878, pd3080: 0.173}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.24e-06, pdea36: 3.16e-07, p9c1e6: 0.855, pd3080: 0.091}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.51, pdea36: 6.12e-07, p9c1e6: 0.29, pd3080: 0.164}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.1e-06, pdea36: 3.36e-07, p9c1e6: 0.297, pd3080: 0.164}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.28e-06, pdea36: 3.36e-07, p9c1e6: 0.672, pd3080: 0.165}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 1.06e-06, pdea36: 3.36e-07, p9c1e6: 0.803, pd3080: 0.174}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.1e-06, pdea36: 3.36e-07, p9c1e6: 0.878, pd3080: 0.173}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 7.06e-07, pdea36: 3.16e-07, p9c1e6: 0.878, pd3080: 0.173}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.24e-06, pdea36: 3.16e-07, p9c1e6: 0.855, pd3080: 0.091}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.51, pdea36: 6.12e-07, p9c1e6: 0.29, pd3080: 0.164}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.1e-06, pdea36: 3.36e-07, p9c1e6: 0.297, pd3080: 0.164}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.28e-06, pdea36: 3.36e-07, p9c1e6: 0.672, pd3080: 0.165}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 1.06e-06, pdea36: 3.36e-07, p9c1e6: 0.803, pd3080: 0.174}}
    - {model: 'canary:zoo/qwen3_omni_moe_thinker/rope-parameters', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.1e-06, pdea36: 3.36e-07, p9c1e6: 0.878, pd3080: 0.173}}

- reason: with no token_type_ids, PaliGemma's sdpa attends to later tokens (paligemma-sdpa)
  engine: transformers
  shows:
    - {model: 'canary:zoo/paligemma/plain', paths: [prefill, repeat], precision: float32, kind: size, errors: {pb2646: 0.845, pdea36: 3.02e-07, p9c1e6: 0.838, pd3080: 0.865}}
    - {model: 'canary:zoo/paligemma/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.778, pdea36: 3.02e-07, p9c1e6: 0.366, pd3080: 0.529}}
    - {model: 'canary:zoo/paligemma/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.269, pdea36: 3.02e-07, p9c1e6: 5.8e-07, pd3080: 5.41e-07}}
    - {model: 'canary:zoo/paligemma/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.955, pdea36: 3.02e-07, p9c1e6: 0.927, pd3080: 0.952}}
    - {model: 'canary:zoo/paligemma/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.393, pdea36: 5.84e-07, p9c1e6: 0.242, pd3080: 0.369}}
    - {model: 'canary:zoo/paligemma/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.116, pdea36: 3.02e-07, p9c1e6: 8.07e-07, pd3080: 0.0737}}
    - {model: 'canary:zoo/paligemma/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 6.76e-07, pdea36: 3.02e-07, p9c1e6: 0.722, pd3080: 0.523}}
    - {model: 'canary:zoo/paligemma/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.713, pdea36: 3.02e-07, p9c1e6: 0.682, pd3080: 0.749}}

- reason: ProphetNet's logits change with the number of later tokens (prophetnet-length)
  engine: transformers
  shows:
    - {model: 'canary:zoo/prophetnet/options', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 0.586, pdea36: 3.63e-07, p9c1e6: 0.556, pd3080: 0.564}}
    - {model: 'canary:zoo/prophetnet/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.789, pdea36: 0.623, p9c1e6: 7.05e-07, pd3080: 0.9}}
    - {model: 'canary:zoo/prophetnet/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.38, pdea36: 3.63e-07, p9c1e6: 0.542, pd3080: 0.603}}
    - {model: 'canary:zoo/prophetnet/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.79, pdea36: 0.893, p9c1e6: 0.76, pd3080: 0.828}}
    - {model: 'canary:zoo/prophetnet/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.362, pdea36: 3.09e-07, p9c1e6: 0.133, pd3080: 0.24}}
    - {model: 'canary:zoo/prophetnet/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.507, pdea36: 3.09e-07, p9c1e6: 0.536, pd3080: 0.594}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 0.717, pdea36: 4.64e-07, p9c1e6: 0.646, pd3080: 0.719}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 1.05, pdea36: 0.914, p9c1e6: 7.66e-07, pd3080: 1.02}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.396, pdea36: 4.64e-07, p9c1e6: 0.623, pd3080: 0.715}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 1.13, pdea36: 1.22, p9c1e6: 0.875, pd3080: 0.982}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.454, pdea36: 4.64e-07, p9c1e6: 0.129, pd3080: 0.281}}
    - {model: 'canary:zoo/prophetnet/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.598, pdea36: 4.64e-07, p9c1e6: 0.631, pd3080: 0.741}}

- reason: RecurrentGemma does not mask padding before its convolution (recurrent-gemma-padding)
  engine: transformers
  shows:
    - {model: 'canary:zoo/recurrent_gemma/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.52, pdea36: 1.01, p9c1e6: 1.07e-06, pd3080: 0.433}}
    - {model: 'canary:zoo/recurrent_gemma/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.52, pdea36: 1.01, p9c1e6: 0.194, pd3080: 0.433}}
    - {model: 'canary:zoo/recurrent_gemma/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.495, pdea36: 1.11, p9c1e6: 1.09e-06, pd3080: 0.421}}
    - {model: 'canary:zoo/recurrent_gemma/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.495, pdea36: 1.11, p9c1e6: 0.196, pd3080: 0.421}}
    - {model: 'canary:zoo/recurrent_gemma/rope-parameters', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.495, pdea36: 1.11, p9c1e6: 1.09e-06, pd3080: 0.421}}
    - {model: 'canary:zoo/recurrent_gemma/rope-parameters', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.495, pdea36: 1.11, p9c1e6: 0.196, pd3080: 0.421}}

- reason: a step of one token in a batch broadcasts RWKV's state across rows (rwkv-batch)
  engine: transformers
  shows:
    - {model: 'canary:zoo/rwkv/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.569, pdea36: 1.36e-07, p9c1e6: 0.268, pd3080: 0.388}}
    - {model: 'canary:zoo/rwkv/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.577, pdea36: 1.44e-07, p9c1e6: 0.261, pd3080: 0.413}}

- reason: a causal XLM ignores the attention mask (xlm-padding)
  engine: transformers
  shows:
    - {model: 'canary:zoo/xlm/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.78, pdea36: 1.04, p9c1e6: 5.68e-07, pd3080: 0.545}}
    - {model: 'canary:zoo/xlm/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.721, pdea36: 0.764, p9c1e6: 0.332, pd3080: 0.5}}
    - {model: 'canary:zoo/xlm/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.805, pdea36: 1.08, p9c1e6: 6.35e-07, pd3080: 0.556}}
    - {model: 'canary:zoo/xlm/plain', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.729, pdea36: 0.842, p9c1e6: 0.331, pd3080: 0.518}}

- reason: generate appends a mask token to a causal XLM (xlm-generate)
  engine: transformers
  shows:
    - {model: 'canary:zoo/xlm/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 1.0, pdea36: 0.998, p9c1e6: 1.0, pd3080: 1.0}}
    - {model: 'canary:zoo/xlm/options', paths: [flags, resumed], precision: float32, kind: size, errors: {pb2646: 0.578, pdea36: 2.9e-07, p9c1e6: 0.24, pd3080: 0.374}}
    - {model: 'canary:zoo/xlm/plain', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.99, pdea36: 0.986, p9c1e6: 0.995, pd3080: 0.993}}
    - {model: 'canary:zoo/xlm/plain', paths: [flags, resumed], precision: float32, kind: size, errors: {pb2646: 0.563, pdea36: 3.2e-07, p9c1e6: 0.238, pd3080: 0.373}}

- reason: crop looks for recurrent states that the model never recorded (zamba-drafts)
  engine: transformers
  shows:
    - {model: 'canary:zoo/zamba/options', paths: [speculative], says: ['the engine failed: IndexError: list index out of range']}
    - {model: 'canary:zoo/zamba/plain', paths: [speculative], says: ['the engine failed: IndexError: list index out of range']}
    - {model: 'canary:zoo/zaya/options', paths: [speculative], says: ['the engine failed: IndexError: list index out of range']}
    - {model: 'canary:zoo/zaya/plain', paths: [speculative], says: ['the engine failed: IndexError: list index out of range']}
    - {model: 'canary:zoo/zaya/rope', paths: [speculative], says: ['the engine failed: IndexError: list index out of range']}

- reason: a step of one token ignores the limits on its time step (time-step-limit)
  engine: transformers
  shows:
    - {model: 'canary:mamba2-limits', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.61, pdea36: 3.45e-07, pc2c89: 0.447, pc0a2f: 0.478, pb9735: 0.497, p4ccf4: 0.4}}
    - {model: 'canary:mamba2-limits', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.464, pdea36: 3.45e-07, pc2c89: 0.447, pc0a2f: 0.478, pb9735: 0.497, p4ccf4: 0.4}}
    - {model: 'canary:mamba2-limits', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.134, pdea36: 3.12e-07, pc2c89: 0.0768, pc0a2f: 0.148, pb9735: 0.0267, p4ccf4: 0.137}}
    - {model: 'canary:mamba2-limits', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.189, pdea36: 3.45e-07, pc2c89: 0.296, pc0a2f: 0.375, pb9735: 0.239, p4ccf4: 0.17}}
    - {model: 'canary:mamba2-limits', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.458, pdea36: 3.45e-07, pc2c89: 0.231, pc0a2f: 0.299, pb9735: 0.428, p4ccf4: 0.347}}
    - {model: 'canary:zoo/bamba/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.347, pdea36: 5.15e-07, p9c1e6: 0.45, pd3080: 0.683}}
    - {model: 'canary:zoo/bamba/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.288, pdea36: 5.68e-07, p9c1e6: 0.0652, pd3080: 0.321}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.321, pdea36: 4.67e-07, p9c1e6: 0.317, pd3080: 0.529}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.08e-06, pdea36: 4.67e-07, p9c1e6: 1.26e-06, pd3080: 0.00222}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.226, pdea36: 4.67e-07, p9c1e6: 0.317, pd3080: 0.529}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.318, pdea36: 4.67e-07, p9c1e6: 0.17, pd3080: 0.124}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.21, pdea36: 4.67e-07, p9c1e6: 0.206, pd3080: 0.319}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.562, pdea36: 1.03e-06, p9c1e6: 0.534, pd3080: 0.73}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.29e-06, pdea36: 1.03e-06, p9c1e6: 1.46e-06, pd3080: 0.00131}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.454, pdea36: 1.03e-06, p9c1e6: 0.534, pd3080: 0.73}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.358, pdea36: 1.1e-06, p9c1e6: 0.0526, pd3080: 0.304}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.504, pdea36: 1.03e-06, p9c1e6: 0.238, pd3080: 0.251}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.395, pdea36: 1.03e-06, p9c1e6: 0.33, pd3080: 0.39}}
    - {model: 'canary:zoo/mamba2/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.431, pdea36: 3.77e-07, p9c1e6: 0.593, pd3080: 0.505}}
    - {model: 'canary:zoo/mamba2/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 6.98e-07, pdea36: 3.77e-07, p9c1e6: 7.42e-07, pd3080: 0.00298}}
    - {model: 'canary:zoo/mamba2/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.315, pdea36: 3.77e-07, p9c1e6: 0.593, pd3080: 0.505}}
    - {model: 'canary:zoo/mamba2/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.116, pdea36: 3.72e-07, p9c1e6: 0.0375, pd3080: 0.103}}
    - {model: 'canary:zoo/mamba2/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.354, pdea36: 3.77e-07, p9c1e6: 0.211, pd3080: 0.351}}
    - {model: 'canary:zoo/mamba2/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.295, pdea36: 3.77e-07, p9c1e6: 0.324, pd3080: 0.271}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.535, pdea36: 4.07e-07, p9c1e6: 0.511, pd3080: 0.58}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 7.44e-07, pdea36: 4.07e-07, p9c1e6: 6.74e-07, pd3080: 0.0753}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [generate], precision: float32, kind: size, errors: {pb2646: 0.373, pdea36: 4.07e-07, p9c1e6: 0.511, pd3080: 0.58}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.0826, pdea36: 4.2e-07, p9c1e6: 0.0214, pd3080: 0.26}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.418, pdea36: 4.07e-07, p9c1e6: 0.194, pd3080: 0.15}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.331, pdea36: 4.07e-07, p9c1e6: 0.41, pd3080: 0.277}}
    - {model: 'canary:zoo/zamba2/options', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 4.52e-06, pdea36: 1.31e-06, p9c1e6: 0.00186, pd3080: 3.89e-06}}
    - {model: 'canary:zoo/zamba2/plain', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 4.99e-06, pdea36: 1.06e-06, p9c1e6: 0.00103, pd3080: 6.06e-06}}
    - {model: 'canary:zoo/zamba2/rope-parameters', paths: [decode, generate], precision: float32, kind: size, errors: {pb2646: 4.99e-06, pdea36: 1.06e-06, p9c1e6: 0.00103, pd3080: 6.06e-06}}

- reason: a bias on the input projection lets padding into the convolution (mamba-bias-padding)
  engine: transformers
  shows:
    - {model: 'canary:mamba2-limits', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.115, pdea36: 0.459, pc2c89: 0.168, pc0a2f: 5.54e-07, pb9735: 0.0986, p4ccf4: 0.421}}
    - {model: 'canary:mamba2-limits', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.13, pdea36: 0.459, pc2c89: 0.184, pc0a2f: 0.156, pb9735: 0.102, p4ccf4: 0.438}}
    - {model: 'canary:zoo/bamba/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.153, pdea36: 0.405, p9c1e6: 1.24e-06, pd3080: 0.0974}}
    - {model: 'canary:zoo/bamba/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.252, pdea36: 0.406, p9c1e6: 0.108, pd3080: 0.335}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.126, pdea36: 0.195, p9c1e6: 1.28e-06, pd3080: 0.0625}}
    - {model: 'canary:zoo/falcon_h1/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.154, pdea36: 0.195, p9c1e6: 0.0412, pd3080: 0.289}}
    - {model: 'canary:zoo/falcon_mamba/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.31, pdea36: 0.258, p9c1e6: 1.14e-06, pd3080: 0.263}}
    - {model: 'canary:zoo/falcon_mamba/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.31, pdea36: 0.258, p9c1e6: 0.0934, pd3080: 0.263}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.221, pdea36: 0.439, p9c1e6: 1.48e-06, pd3080: 0.145}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.323, pdea36: 0.444, p9c1e6: 0.101, pd3080: 0.339}}
    - {model: 'canary:zoo/jamba/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.257, pdea36: 0.563, p9c1e6: 1.09e-06, pd3080: 0.162}}
    - {model: 'canary:zoo/jamba/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.257, pdea36: 0.563, p9c1e6: 0.0517, pd3080: 0.162}}
    - {model: 'canary:zoo/lfm2/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.00933, pdea36: 0.0378, p9c1e6: 6.19e-07, pd3080: 0.00844}}
    - {model: 'canary:zoo/lfm2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.00933, pdea36: 0.0378, p9c1e6: 0.0038, pd3080: 0.00844}}
    - {model: 'canary:zoo/lfm2_moe/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0096, pdea36: 0.049, p9c1e6: 6.29e-07, pd3080: 0.00681}}
    - {model: 'canary:zoo/lfm2_moe/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0096, pdea36: 0.049, p9c1e6: 0.00421, pd3080: 0.00681}}
    - {model: 'canary:zoo/lfm3/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0114, pdea36: 0.0767, p9c1e6: 5.18e-07, pd3080: 0.00933}}
    - {model: 'canary:zoo/lfm3/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.011, pdea36: 0.0635, p9c1e6: 0.00817, pd3080: 0.00841}}
    - {model: 'canary:zoo/mamba/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.513, pdea36: 1.14, p9c1e6: 1.45e-06, pd3080: 0.232}}
    - {model: 'canary:zoo/mamba/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.513, pdea36: 1.14, p9c1e6: 0.106, pd3080: 0.232}}
    - {model: 'canary:zoo/mamba2/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.144, pdea36: 0.247, p9c1e6: 7.26e-07, pd3080: 0.104}}
    - {model: 'canary:zoo/mamba2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.182, pdea36: 0.272, p9c1e6: 0.0809, pd3080: 0.146}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.0575, pdea36: 0.341, p9c1e6: 6.69e-07, pd3080: 0.0831}}
    - {model: 'canary:zoo/nemotron_h/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.0964, pdea36: 0.345, p9c1e6: 0.0552, pd3080: 0.272}}
    - {model: 'canary:zoo/zamba/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.367, pdea36: 1.21, p9c1e6: 2.19e-06, pd3080: 0.13}}
    - {model: 'canary:zoo/zamba/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.367, pdea36: 1.21, p9c1e6: 0.0673, pd3080: 0.13}}
    - {model: 'canary:zoo/zamba2/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.707, pdea36: 0.328, p9c1e6: 1.07e-05, pd3080: 0.492}}
    - {model: 'canary:zoo/zamba2/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.707, pdea36: 0.328, p9c1e6: 0.57, pd3080: 0.492}}
    - {model: 'canary:zoo/zaya/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.00643, pdea36: 7.78e-07, p9c1e6: 4.43e-07, pd3080: 0.00484}}
    - {model: 'canary:zoo/zaya/options', paths: [padded], precision: float32, kind: size, errors: {pb2646: 0.00643, pdea36: 7.78e-07, p9c1e6: 0.003, pd3080: 0.00484}}

- reason: continuous batching's eager attention ignores the cap on attention's logits (paged-softcap)
  engine: transformers
  shows:
    - {model: 'canary:gemma2-softcap', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.151, pdea36: 2.28e-07, pc2c89: 0.31, pc0a2f: 0.389, pb9735: 0.232, p4ccf4: 0.0532}}
    - {model: 'canary:zoo/gemma2/options', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.228, pdea36: 2.9e-07, p9c1e6: 0.402, pd3080: 0.308}}
    - {model: 'canary:zoo/vaultgemma/options', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.373, pdea36: 3.86e-07, p9c1e6: 0.505, pd3080: 0.446}}

- reason: a window of Cohere2 is one token wider than in transformers (cohere-window)
  engine: vllm
  shows:
    - {model: 'canary:zoo/cohere2/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 6.84e-07, pdea36: 5.1e-07, p9c1e6: 0.116, pd3080: 0.017}}
    - {model: 'canary:zoo/cohere2/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 6.56e-07, pdea36: 5.1e-07, p9c1e6: 0.0561, pd3080: 7.46e-07}}
    - {model: 'canary:zoo/cohere2/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 7.61e-07, pdea36: 5.1e-07, p9c1e6: 0.129, pd3080: 0.0552}}
    - {model: 'canary:zoo/cohere2/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 7.2e-07, pdea36: 5.1e-07, p9c1e6: 0.0827, pd3080: 8.49e-07}}
    - {model: 'canary:zoo/cohere2/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 7.61e-07, pdea36: 5.1e-07, p9c1e6: 0.129, pd3080: 0.0552}}
    - {model: 'canary:zoo/cohere2/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 7.2e-07, pdea36: 5.1e-07, p9c1e6: 0.0827, pd3080: 8.49e-07}}
    - {model: 'canary:zoo/cohere2_moe/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 7.13e-07, pdea36: 6.44e-07, p9c1e6: 0.205, pd3080: 0.0345}}
    - {model: 'canary:zoo/cohere2_moe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 6.04e-07, pdea36: 6.44e-07, p9c1e6: 0.139, pd3080: 6.04e-07}}
    - {model: 'canary:zoo/cohere2_moe/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 7.13e-07, pdea36: 6.44e-07, p9c1e6: 0.205, pd3080: 0.0345}}
    - {model: 'canary:zoo/cohere2_moe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 6.04e-07, pdea36: 6.44e-07, p9c1e6: 0.139, pd3080: 6.04e-07}}

- reason: logit_scale is applied to Cohere2 Vision, and transformers does not apply it (cohere-vision-scale)
  engine: vllm
  shows:
    - {model: 'canary:zoo/cohere2_vision/plain', paths: [prefill, decode, chunked, batched, repeat, truncated, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.941, pdea36: 0.941, p9c1e6: 0.942, pd3080: 0.941}}

- reason: Ministral 3's llama_4_scaling_beta is ignored (ministral-query-scale)
  engine: vllm
  shows:
    - {model: 'canary:zoo/ministral3/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 9.47e-07, pdea36: 8.23e-07, p9c1e6: 0.0695, pd3080: 0.00734}}
    - {model: 'canary:zoo/ministral3/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 9.22e-07, pdea36: 8.23e-07, p9c1e6: 0.0308, pd3080: 9.38e-07}}
    - {model: 'canary:zoo/ministral3/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 9.2e-07, pdea36: 7.43e-07, p9c1e6: 0.0679, pd3080: 0.00724}}
    - {model: 'canary:zoo/ministral3/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 8.6e-07, pdea36: 7.43e-07, p9c1e6: 0.0297, pd3080: 8.94e-07}}
    - {model: 'canary:zoo/ministral3/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 9.47e-07, pdea36: 8.23e-07, p9c1e6: 0.0695, pd3080: 0.00734}}
    - {model: 'canary:zoo/ministral3/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 9.22e-07, pdea36: 8.23e-07, p9c1e6: 0.0308, pd3080: 9.38e-07}}

- reason: Gemma 3n's text model leaves out each layer's own embeddings (gemma3n-layer-embeddings)
  engine: vllm
  shows:
    - {model: 'canary:zoo/gemma3n_text/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.319, pdea36: 0.316, p9c1e6: 0.296, pd3080: 0.279}}
    - {model: 'canary:zoo/gemma3n_text/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.353, pdea36: 0.316, p9c1e6: 0.3, pd3080: 0.284}}
    - {model: 'canary:zoo/gemma3n_text/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.324, pdea36: 0.316, p9c1e6: 0.303, pd3080: 0.288}}
    - {model: 'canary:zoo/gemma3n_text/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.355, pdea36: 0.316, p9c1e6: 0.31, pd3080: 0.293}}
    - {model: 'canary:zoo/gemma3n_text/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.324, pdea36: 0.316, p9c1e6: 0.303, pd3080: 0.288}}
    - {model: 'canary:zoo/gemma3n_text/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.355, pdea36: 0.316, p9c1e6: 0.31, pd3080: 0.293}}

- reason: the CPU's router ignores the experts' correction bias (router-bias)
  engine: vllm
  shows:
    - {model: 'canary:zoo/ernie4_5_moe/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.172, pdea36: 0.0663, p9c1e6: 0.15, pd3080: 0.179}}
    - {model: 'canary:zoo/ernie4_5_moe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.148, pdea36: 0.0663, p9c1e6: 0.117, pd3080: 0.152}}
    - {model: 'canary:zoo/ernie4_5_moe/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.336, pdea36: 0.356, p9c1e6: 0.414, pd3080: 0.377}}
    - {model: 'canary:zoo/ernie4_5_moe/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.303, pdea36: 0.356, p9c1e6: 0.354, pd3080: 0.353}}
    - {model: 'canary:zoo/ernie4_5_moe/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.158, pdea36: 0.0663, p9c1e6: 0.151, pd3080: 0.15}}
    - {model: 'canary:zoo/ernie4_5_moe/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.166, pdea36: 0.0663, p9c1e6: 0.129, pd3080: 0.146}}
    - {model: 'canary:zoo/ernie4_5_moe/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.158, pdea36: 0.0663, p9c1e6: 0.151, pd3080: 0.15}}
    - {model: 'canary:zoo/ernie4_5_moe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.166, pdea36: 0.0663, p9c1e6: 0.129, pd3080: 0.146}}

- reason: biases that the model has no place for are dropped (dropped-biases)
  engine: vllm
  shows:
    - {model: 'canary:zoo/ernie4_5/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.485, pdea36: 0.364, p9c1e6: 0.611, pd3080: 0.551}}
    - {model: 'canary:zoo/ernie4_5/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.455, pdea36: 0.364, p9c1e6: 0.616, pd3080: 0.439}}
    - {model: 'canary:zoo/gemma/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.334, pdea36: 0.185, p9c1e6: 0.377, pd3080: 0.362}}
    - {model: 'canary:zoo/gemma/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.329, pdea36: 0.185, p9c1e6: 0.352, pd3080: 0.342}}
    - {model: 'canary:zoo/granitemoe/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.484, pdea36: 0.227, p9c1e6: 0.757, pd3080: 0.69}}
    - {model: 'canary:zoo/granitemoe/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.401, pdea36: 0.227, p9c1e6: 0.684, pd3080: 0.628}}
    - {model: 'canary:zoo/granitemoe_swa/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.588, pdea36: 0.499, p9c1e6: 0.728, pd3080: 0.711}}
    - {model: 'canary:zoo/granitemoe_swa/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.568, pdea36: 0.499, p9c1e6: 0.619, pd3080: 0.689}}
    - {model: 'canary:zoo/granitemoeshared/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.5, pdea36: 0.274, p9c1e6: 0.659, pd3080: 0.645}}
    - {model: 'canary:zoo/granitemoeshared/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.42, pdea36: 0.274, p9c1e6: 0.597, pd3080: 0.574}}
    - {model: 'canary:zoo/paddleocr_vl/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.465, pdea36: 0.341, p9c1e6: 0.64, pd3080: 0.521}}
    - {model: 'canary:zoo/paddleocr_vl/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.369, pdea36: 0.341, p9c1e6: 0.584, pd3080: 0.458}}
    - {model: 'canary:zoo/qwen3_moe/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.4, pdea36: 0.0977, p9c1e6: 0.576, pd3080: 0.406}}
    - {model: 'canary:zoo/qwen3_moe/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.384, pdea36: 0.0977, p9c1e6: 0.581, pd3080: 0.282}}
    - {model: 'canary:zoo/qwen3_vl/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.299, pdea36: 0.144, p9c1e6: 0.439, pd3080: 0.339}}
    - {model: 'canary:zoo/qwen3_vl/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.214, pdea36: 0.144, p9c1e6: 0.363, pd3080: 0.277}}

- reason: an untied output layer is replaced by the embeddings (dropped-head)
  engine: vllm
  shows:
    - {model: 'canary:zoo/cohere/options', paths: [prefill, decode, chunked, batched, repeat, truncated, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.43, pdea36: 1.39, p9c1e6: 1.42, pd3080: 1.4}}
    - {model: 'canary:zoo/cohere2/options', paths: [prefill, decode, chunked, batched, repeat, truncated, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.43, pdea36: 1.39, p9c1e6: 1.43, pd3080: 1.4}}
    - {model: 'canary:zoo/cohere2_moe/options', paths: [prefill, decode, chunked, batched, repeat, truncated, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.43, pdea36: 1.49, p9c1e6: 1.42, pd3080: 1.41}}

- reason: YaRN on a RoPE for images takes four times the trained length (mrope-yarn)
  engine: vllm
  shows:
    - {model: 'canary:zoo/paddleocr_vl/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.273, pdea36: 7.43e-07, p9c1e6: 0.922, pd3080: 0.655}}
    - {model: 'canary:zoo/paddleocr_vl/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.107, pdea36: 7.43e-07, p9c1e6: 0.698, pd3080: 0.383}}
    - {model: 'canary:zoo/paddleocr_vl/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.273, pdea36: 7.43e-07, p9c1e6: 0.922, pd3080: 0.655}}
    - {model: 'canary:zoo/paddleocr_vl/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.107, pdea36: 7.43e-07, p9c1e6: 0.698, pd3080: 0.383}}

- reason: Qwen2-MoE's window is ignored (qwen2-moe-window)
  engine: vllm
  shows:
    - {model: 'canary:zoo/qwen2_moe/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.44e-06, pdea36: 5.01e-07, p9c1e6: 0.832, pd3080: 0.129}}
    - {model: 'canary:zoo/qwen2_moe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.44e-06, pdea36: 5.01e-07, p9c1e6: 0.463, pd3080: 1.43e-06}}
    - {model: 'canary:zoo/qwen2_moe/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.99e-06, pdea36: 5.01e-07, p9c1e6: 0.827, pd3080: 0.0949}}
    - {model: 'canary:zoo/qwen2_moe/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 2.04e-06, pdea36: 5.01e-07, p9c1e6: 0.44, pd3080: 1.9e-06}}
    - {model: 'canary:zoo/qwen2_moe/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.99e-06, pdea36: 5.01e-07, p9c1e6: 0.827, pd3080: 0.0949}}
    - {model: 'canary:zoo/qwen2_moe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 2.04e-06, pdea36: 5.01e-07, p9c1e6: 0.44, pd3080: 1.9e-06}}

- reason: the CPU's RoPE kernel misreads LFM2's queries and keys (lfm2-rope)
  engine: vllm
  shows:
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [prefill], precision: float32, kind: size, errors: {pb2646: 0.112, pdea36: 5.85e-07, p9c1e6: 0.0786, pd3080: 0.0859}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.0873, pdea36: 5.85e-07, p9c1e6: 0.0627, pd3080: 0.0738}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.118, pdea36: 5.85e-07, p9c1e6: 0.0716, pd3080: 0.0809}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.109, pdea36: 5.85e-07, p9c1e6: 0.078, pd3080: 0.0698}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 0.112, pdea36: 5.85e-07, p9c1e6: 0.0726, pd3080: 0.0859}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.13, pdea36: 5.85e-07, p9c1e6: 0.0877, pd3080: 0.0828}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.113, pdea36: 5.85e-07, p9c1e6: 0.0783, pd3080: 0.0844}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.117, pdea36: 5.85e-07, p9c1e6: 0.0733, pd3080: 0.0839}}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.0904, pdea36: 5.85e-07, p9c1e6: 0.0731, pd3080: 0.072}}
    - {model: 'canary:zoo/lfm2_moe/options', paths: [prefill, decode, chunked, batched, repeat, flags, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.41, pdea36: 1.32, p9c1e6: 1.41, pd3080: 1.41}}
    - {model: 'canary:zoo/lfm2_moe/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.45, pdea36: 1.32, p9c1e6: 1.4, pd3080: 1.42}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [prefill], precision: float32, kind: size, errors: {pb2646: 0.127, pdea36: 5.85e-07, p9c1e6: 0.1, pd3080: 0.114}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.102, pdea36: 5.85e-07, p9c1e6: 0.0811, pd3080: 0.0838}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.137, pdea36: 5.85e-07, p9c1e6: 0.0947, pd3080: 0.112}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.119, pdea36: 5.85e-07, p9c1e6: 0.0989, pd3080: 0.0908}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 0.127, pdea36: 5.85e-07, p9c1e6: 0.0985, pd3080: 0.114}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.143, pdea36: 5.85e-07, p9c1e6: 0.11, pd3080: 0.108}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.133, pdea36: 5.85e-07, p9c1e6: 0.1, pd3080: 0.11}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.133, pdea36: 5.85e-07, p9c1e6: 0.0971, pd3080: 0.103}}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.111, pdea36: 5.85e-07, p9c1e6: 0.097, pd3080: 0.0911}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [prefill], precision: float32, kind: size, errors: {pb2646: 0.127, pdea36: 5.85e-07, p9c1e6: 0.1, pd3080: 0.114}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.102, pdea36: 5.85e-07, p9c1e6: 0.0811, pd3080: 0.0838}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.137, pdea36: 5.85e-07, p9c1e6: 0.0947, pd3080: 0.112}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [batched], precision: float32, kind: size, errors: {pb2646: 0.119, pdea36: 5.85e-07, p9c1e6: 0.0989, pd3080: 0.0908}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 0.127, pdea36: 5.85e-07, p9c1e6: 0.0985, pd3080: 0.114}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.143, pdea36: 5.85e-07, p9c1e6: 0.11, pd3080: 0.108}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.133, pdea36: 5.85e-07, p9c1e6: 0.1, pd3080: 0.11}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.133, pdea36: 5.85e-07, p9c1e6: 0.0971, pd3080: 0.103}}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.111, pdea36: 5.85e-07, p9c1e6: 0.097, pd3080: 0.0911}}

- reason: OLMoE's rms_norm_eps is ignored (olmoe-epsilon)
  engine: vllm
  shows:
    - {model: 'canary:zoo/olmoe/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.00872, pdea36: 0.0119, p9c1e6: 0.0215, pd3080: 0.00925}}
    - {model: 'canary:zoo/olmoe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.00899, pdea36: 0.0119, p9c1e6: 0.0213, pd3080: 0.00907}}
    - {model: 'canary:zoo/olmoe/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.0105, pdea36: 0.0119, p9c1e6: 0.0112, pd3080: 0.0199}}
    - {model: 'canary:zoo/olmoe/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.0101, pdea36: 0.0119, p9c1e6: 0.0111, pd3080: 0.00968}}
    - {model: 'canary:zoo/olmoe/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.0105, pdea36: 0.0119, p9c1e6: 0.0112, pd3080: 0.0199}}
    - {model: 'canary:zoo/olmoe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.0101, pdea36: 0.0119, p9c1e6: 0.0111, pd3080: 0.00968}}

- reason: BLOOM gets the exact GELU, not the tanh form (bloom-gelu)
  engine: vllm
  shows:
    - {model: 'canary:zoo/bloom/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.000144, pdea36: 0.000149, p9c1e6: 0.000141, pd3080: 0.000129}}
    - {model: 'canary:zoo/bloom/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.000148, pdea36: 0.000149, p9c1e6: 0.000142, pd3080: 0.000134}}

- reason: xIELU's parameters are always bfloat16 (xielu-bfloat16)
  engine: vllm
  shows:
    - {model: 'canary:zoo/apertus/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.000818, pdea36: 0.000765, p9c1e6: 0.000763, pd3080: 0.000766}}
    - {model: 'canary:zoo/apertus/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.000853, pdea36: 0.000765, p9c1e6: 0.000756, pd3080: 0.000771}}
    - {model: 'canary:zoo/apertus/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.000809, pdea36: 0.000714, p9c1e6: 0.000689, pd3080: 0.000675}}
    - {model: 'canary:zoo/apertus/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.000838, pdea36: 0.000714, p9c1e6: 0.00071, pd3080: 0.000666}}
    - {model: 'canary:zoo/apertus/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.000818, pdea36: 0.000765, p9c1e6: 0.000763, pd3080: 0.000766}}
    - {model: 'canary:zoo/apertus/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.000853, pdea36: 0.000765, p9c1e6: 0.000756, pd3080: 0.000771}}

- reason: gpt-oss's epsilon and SwiGLU settings are constants (gpt-oss-constants)
  engine: vllm
  shows:
    - {model: 'canary:zoo/gpt_oss/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.104, pdea36: 0.0687, p9c1e6: 0.122, pd3080: 0.124}}
    - {model: 'canary:zoo/gpt_oss/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.0925, pdea36: 0.0687, p9c1e6: 0.108, pd3080: 0.108}}
    - {model: 'canary:zoo/gpt_oss/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.104, pdea36: 0.0687, p9c1e6: 0.122, pd3080: 0.124}}
    - {model: 'canary:zoo/gpt_oss/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.0925, pdea36: 0.0687, p9c1e6: 0.108, pd3080: 0.108}}

- reason: Mamba 2's time_step_limit is ignored (mamba2-limit)
  engine: vllm
  shows:
    - {model: 'canary:zoo/falcon_h1/options', paths: [decode, chunked], precision: float32, kind: size, errors: {pb2646: 0.599, pdea36: 0.539, p9c1e6: 0.681, pd3080: 0.755}}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [decode, chunked], precision: float32, kind: size, errors: {pb2646: 0.57, pdea36: 0.0312, p9c1e6: 0.535, pd3080: 0.73}}
    - {model: 'canary:zoo/mamba2/options', paths: [prefill, decode, chunked, batched, repeat, flags, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.469, pdea36: 0.0302, p9c1e6: 0.593, pd3080: 0.51}}
    - {model: 'canary:zoo/mamba2/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.387, pdea36: 0.0302, p9c1e6: 0.593, pd3080: 0.523}}

- reason: on a CPU, caching a Mamba 2 state in the middle of a prompt raises (mamba2-checkpoints)
  engine: vllm
  shows:
    - {model: 'canary:zoo/falcon_h1/plain', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/falcon_h1/options', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/falcon_h1/rope', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/falcon_h1/rope-parameters', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/granitemoehybrid/plain', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/granitemoehybrid/options', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/granitemoehybrid/rope', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}
    - {model: 'canary:zoo/granitemoehybrid/rope-parameters', paths: [prefill, batched, repeat, truncated, flags, resumed, crowded, sampler], says: ['the engine failed: IndexError: index N is out of bounds for dimension N with size N']}

- reason: on a CPU, a seeded request whose prompt is split raises (seeded-chunks)
  engine: vllm
  shows:
    - {model: 'canary:zoo/gemma4_unified_text/options', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/lfm2_moe/plain', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/lfm2_moe/options', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/lfm2_moe/rope', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/lfm2_moe/rope-parameters', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/mamba2/plain', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}
    - {model: 'canary:zoo/mamba2/options', paths: [sampler], says: ['the engine failed: RuntimeError: CPU Generator does not use offset']}

- reason: the transformers back end drops Doge's own mask (doge-mask)
  engine: vllm
  shows:
    - {model: 'canary:zoo/doge/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.173, pdea36: 6.48e-07, p9c1e6: 0.209, pd3080: 0.455}}
    - {model: 'canary:zoo/doge/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.145, pdea36: 6.48e-07, p9c1e6: 0.159, pd3080: 0.373}}
    - {model: 'canary:zoo/doge/options', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.0444, pdea36: 5.49e-07, p9c1e6: 0.128, pd3080: 0.438}}
    - {model: 'canary:zoo/doge/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.0286, pdea36: 5.49e-07, p9c1e6: 0.084, pd3080: 0.352}}
    - {model: 'canary:zoo/doge/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.15, pdea36: 6.48e-07, p9c1e6: 0.322, pd3080: 0.494}}
    - {model: 'canary:zoo/doge/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.118, pdea36: 6.48e-07, p9c1e6: 0.222, pd3080: 0.388}}
    - {model: 'canary:zoo/doge/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 0.15, pdea36: 6.48e-07, p9c1e6: 0.322, pd3080: 0.494}}
    - {model: 'canary:zoo/doge/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 0.118, pdea36: 6.48e-07, p9c1e6: 0.222, pd3080: 0.388}}

- reason: the transformers back end keeps no state for Zaya's convolution (zaya-state)
  engine: vllm
  shows:
    - {model: 'canary:zoo/zaya/plain', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.688, pdea36: 4.75e-07, p9c1e6: 0.767, pd3080: 0.878}}
    - {model: 'canary:zoo/zaya/plain', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.0782, pdea36: 4.75e-07, p9c1e6: 0.099, pd3080: 0.0886}}
    - {model: 'canary:zoo/zaya/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 5.33e-07, pdea36: 0.803, p9c1e6: 0.22, pd3080: 0.296}}
    - {model: 'canary:zoo/zaya/plain', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 5.33e-07, pdea36: 4.75e-07, p9c1e6: 0.013, pd3080: 4.99e-07}}
    - {model: 'canary:zoo/zaya/plain', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.104, pdea36: 4.75e-07, p9c1e6: 0.00676, pd3080: 0.0687}}
    - {model: 'canary:zoo/zaya/plain', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.478, pdea36: 4.75e-07, p9c1e6: 0.269, pd3080: 0.442}}
    - {model: 'canary:zoo/zaya/plain', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.197, pdea36: 4.75e-07, p9c1e6: 0.187, pd3080: 0.214}}
    - {model: 'canary:zoo/zaya/plain', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.395, pdea36: 0.751, p9c1e6: 0.162, pd3080: 0.332}}
    - {model: 'canary:zoo/zaya/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.674, pdea36: 8.34e-07, p9c1e6: 0.703, pd3080: 0.777}}
    - {model: 'canary:zoo/zaya/options', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.0721, pdea36: 8.34e-07, p9c1e6: 0.0822, pd3080: 0.0806}}
    - {model: 'canary:zoo/zaya/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 5.25e-07, pdea36: 0.803, p9c1e6: 0.2, pd3080: 0.287}}
    - {model: 'canary:zoo/zaya/options', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 5.25e-07, pdea36: 8.34e-07, p9c1e6: 0.0129, pd3080: 4.9e-07}}
    - {model: 'canary:zoo/zaya/options', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.103, pdea36: 8.34e-07, p9c1e6: 0.00604, pd3080: 0.0261}}
    - {model: 'canary:zoo/zaya/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.486, pdea36: 8.34e-07, p9c1e6: 0.233, pd3080: 0.409}}
    - {model: 'canary:zoo/zaya/options', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.194, pdea36: 8.34e-07, p9c1e6: 0.157, pd3080: 0.165}}
    - {model: 'canary:zoo/zaya/options', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.398, pdea36: 0.668, p9c1e6: 0.137, pd3080: 0.295}}
    - {model: 'canary:zoo/zaya/rope', paths: [decode], precision: float32, kind: size, errors: {pb2646: 0.69, pdea36: 4.75e-07, p9c1e6: 0.77, pd3080: 0.871}}
    - {model: 'canary:zoo/zaya/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 0.0793, pdea36: 4.75e-07, p9c1e6: 0.1, pd3080: 0.0918}}
    - {model: 'canary:zoo/zaya/rope', paths: [batched], precision: float32, kind: size, errors: {pb2646: 4.28e-07, pdea36: 0.802, p9c1e6: 0.22, pd3080: 0.306}}
    - {model: 'canary:zoo/zaya/rope', paths: [repeat], precision: float32, kind: size, errors: {pb2646: 4.28e-07, pdea36: 4.75e-07, p9c1e6: 0.0126, pd3080: 5.07e-07}}
    - {model: 'canary:zoo/zaya/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 0.105, pdea36: 4.75e-07, p9c1e6: 0.00814, pd3080: 0.0472}}
    - {model: 'canary:zoo/zaya/rope', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 0.478, pdea36: 4.75e-07, p9c1e6: 0.27, pd3080: 0.44}}
    - {model: 'canary:zoo/zaya/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 0.199, pdea36: 4.75e-07, p9c1e6: 0.19, pd3080: 0.199}}
    - {model: 'canary:zoo/zaya/rope', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 0.395, pdea36: 0.75, p9c1e6: 0.166, pd3080: 0.324}}

- reason: the transformers back end misreads JetMoE's repeated heads (jetmoe-heads)
  engine: vllm
  shows:
    - {model: 'canary:zoo/jetmoe/plain', paths: [prefill, flags], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.53, p9c1e6: 1.32, pd3080: 1.37}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [decode], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.53, p9c1e6: 1.26, pd3080: 1.32}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [chunked, repeat], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.53, p9c1e6: 1.34, pd3080: 1.37}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [batched], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.48, p9c1e6: 1.36, pd3080: 1.41}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.53, p9c1e6: 1.32, pd3080: 1.43}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [speculative, resumed], precision: float32, kind: size, errors: {pb2646: 1.31, pdea36: 1.53, p9c1e6: 1.32, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/plain', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.4, pdea36: 1.59, p9c1e6: 1.32, pd3080: 1.43}}
    - {model: 'canary:zoo/jetmoe/options', paths: [prefill, repeat, flags], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.42, p9c1e6: 1.33, pd3080: 1.38}}
    - {model: 'canary:zoo/jetmoe/options', paths: [decode], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.42, p9c1e6: 1.25, pd3080: 1.31}}
    - {model: 'canary:zoo/jetmoe/options', paths: [chunked, resumed], precision: float32, kind: size, errors: {pb2646: 1.31, pdea36: 1.42, p9c1e6: 1.33, pd3080: 1.36}}
    - {model: 'canary:zoo/jetmoe/options', paths: [batched], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.44, p9c1e6: 1.36, pd3080: 1.42}}
    - {model: 'canary:zoo/jetmoe/options', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.29, pdea36: 1.42, p9c1e6: 1.32, pd3080: 1.41}}
    - {model: 'canary:zoo/jetmoe/options', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.33, pdea36: 1.42, p9c1e6: 1.31, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/options', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.4, pdea36: 1.46, p9c1e6: 1.32, pd3080: 1.43}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [prefill, repeat], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.53, p9c1e6: 1.33, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [decode], precision: float32, kind: size, errors: {pb2646: 1.3, pdea36: 1.53, p9c1e6: 1.24, pd3080: 1.3}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.3, pdea36: 1.53, p9c1e6: 1.34, pd3080: 1.34}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [batched], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.48, p9c1e6: 1.38, pd3080: 1.38}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.29, pdea36: 1.53, p9c1e6: 1.37, pd3080: 1.42}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.29, pdea36: 1.53, p9c1e6: 1.33, pd3080: 1.37}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.22, pdea36: 1.53, p9c1e6: 1.32, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.53, p9c1e6: 1.34, pd3080: 1.36}}
    - {model: 'canary:zoo/jetmoe/rope', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.41, pdea36: 1.6, p9c1e6: 1.32, pd3080: 1.37}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [prefill, repeat], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.53, p9c1e6: 1.33, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [decode], precision: float32, kind: size, errors: {pb2646: 1.3, pdea36: 1.53, p9c1e6: 1.24, pd3080: 1.3}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [chunked], precision: float32, kind: size, errors: {pb2646: 1.3, pdea36: 1.53, p9c1e6: 1.34, pd3080: 1.34}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [batched], precision: float32, kind: size, errors: {pb2646: 1.28, pdea36: 1.48, p9c1e6: 1.38, pd3080: 1.38}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 1.29, pdea36: 1.53, p9c1e6: 1.37, pd3080: 1.42}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [flags], precision: float32, kind: size, errors: {pb2646: 1.29, pdea36: 1.53, p9c1e6: 1.33, pd3080: 1.37}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [speculative], precision: float32, kind: size, errors: {pb2646: 1.22, pdea36: 1.53, p9c1e6: 1.32, pd3080: 1.35}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [resumed], precision: float32, kind: size, errors: {pb2646: 1.32, pdea36: 1.53, p9c1e6: 1.34, pd3080: 1.36}}
    - {model: 'canary:zoo/jetmoe/rope-parameters', paths: [crowded], precision: float32, kind: size, errors: {pb2646: 1.41, pdea36: 1.6, p9c1e6: 1.32, pd3080: 1.37}}

- reason: the reference does not apply Moshi's window, and vLLM does (moshi-window)
  engine: vllm
  shows:
    - {model: 'canary:zoo/moshi/plain', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.01e-06, pdea36: 7.33e-07, p9c1e6: 0.861, pd3080: 0.181}}
    - {model: 'canary:zoo/moshi/plain', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 9.31e-07, pdea36: 7.33e-07, p9c1e6: 0.383, pd3080: 9.79e-07}}
    - {model: 'canary:zoo/moshi/rope', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.12e-06, pdea36: 7.33e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 8.06e-07, pdea36: 7.33e-07, p9c1e6: 0.431, pd3080: 1.03e-06}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [prefill, decode, chunked, batched, repeat, flags, speculative, resumed, crowded], precision: float32, kind: size, errors: {pb2646: 1.12e-06, pdea36: 7.33e-07, p9c1e6: 0.852, pd3080: 0.226}}
    - {model: 'canary:zoo/moshi/rope-parameters', paths: [truncated], precision: float32, kind: size, errors: {pb2646: 8.06e-07, pdea36: 7.33e-07, p9c1e6: 0.431, pd3080: 1.03e-06}}
