# One small model at two precisions and on two hardware classes. It takes about a minute on two cores.
name: quickstart
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
prompts:
  - The capital of France is
  - "def double(x):\n    return x * 2"
  - chat: [{role: system, content: Be brief.}, {role: user, content: Name a river.}]
  - {text: "Water freezes at zero degrees", choices: [" Celsius", " north"]}
targets:
  - name: float32
    engine: transformers
    dtype: float32
  # The same CPU without its vector instructions is a second hardware class.
  - name: float32-plain
    engine: transformers
    dtype: float32
    env: {ATEN_CPU_CAPABILITY: default}
  - name: bfloat16
    engine: transformers
    dtype: bfloat16
