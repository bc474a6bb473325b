# Miniatures of models that people serve, on the three engines. No weights are downloaded, but the references of
# these vocabularies take about 7 GB of the database. Run it with `farm submit`, or every night with `farm scheduler`.
name: popular
schedule: {cron: "0 4 * * *", timezone: UTC}
known: shipped
paths: [prefill, decode, tokenizer]
signatures: false
targets:
  - {name: transformers, engine: transformers, dtype: float32}
  - {name: llama.cpp, engine: llama.cpp, quant: f32}
  - {name: vllm, engine: vllm, dtype: bfloat16, device: cuda, packages: [vllm], optional: true}
models:
  - mini:deepseek-ai/DeepSeek-R1
  - mini:deepseek-ai/DeepSeek-V3
  - mini:deepseek-ai/DeepSeek-V3.2
  - mini:EleutherAI/pythia-70m
  - mini:HuggingFaceTB/SmolLM2-135M-Instruct
  - mini:HuggingFaceTB/SmolLM3-3B
  - mini:HuggingFaceTB/SmolVLM-256M-Instruct
  - mini:ibm-granite/granite-3.3-2b-instruct
  - mini:google/gemma-4-26B-A4B
  - mini:MiniMaxAI/MiniMax-M2.5
  - mini:MiniMaxAI/MiniMax-M2.7
  - mini:mistralai/Mixtral-8x7B-v0.1
  - mini:mistralai/Mixtral-8x22B-v0.1
  - mini:moonshotai/Kimi-K2.5
  - mini:nvidia/Gemma-4-31B-IT-NVFP4
  - mini:nvidia/Kimi-K2.6-NVFP4
  - mini:nvidia/Llama-3.1-70B-Instruct-FP8
  - mini:nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16
  - mini:nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-FP8
  - mini:nvidia/Nemotron-H-56B-Base-8K
  - mini:openai/gpt-oss-20b
  - mini:openai/gpt-oss-120b
  - mini:openai-community/gpt2
  - mini:Qwen/Qwen3-0.6B
  - mini:Qwen/Qwen3-8B
  - mini:Qwen/Qwen3-32B
  - mini:Qwen/Qwen3-30B-A3B
  - mini:Qwen/Qwen3-235B-A22B
  - mini:Qwen/Qwen3-Coder-480B-A35B-Instruct
  - mini:Qwen/Qwen3-VL-8B-Instruct
  - mini:Qwen/Qwen3-VL-32B-Instruct
  - mini:Qwen/Qwen3.5-27B
  - mini:Qwen/Qwen3.5-35B-A3B
  - mini:Qwen/Qwen3.5-122B-A10B
  - mini:Qwen/Qwen3.5-397B-A17B
  - mini:XiaomiMiMo/MiMo-V2-Flash
  - mini:zai-org/GLM-5
  - mini:zai-org/GLM-5.1
  - mini:zai-org/GLM-5.2
