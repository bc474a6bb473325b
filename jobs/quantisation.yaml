# What each of llama.cpp's quantisations costs, and whether that stays the same from night to night.
# Needs `pip install '.[llama]'`.
name: quantisation
models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
# About 1,700 tokens, which is enough to tell these quantisations apart by KL. See `farm drift --by quant`.
prompts: prompts/prose.jsonl
paths: [prefill]
targets:
  - {name: f32, engine: llama.cpp, quant: f32, options: {type_k: 0, type_v: 0}}
  - {name: f16, engine: llama.cpp, quant: f16}
  - {name: q8_0, engine: llama.cpp, quant: q8_0}
  - {name: q5_k_m, engine: llama.cpp, quant: q5_k_m}
  - {name: q4_k_m, engine: llama.cpp, quant: q4_k_m}
