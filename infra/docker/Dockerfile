# One image for every role, and a larger one for GPUs. Build it from the repository's root:
#   docker build -f infra/docker/Dockerfile -t logit-farm .
# Nodes with NVIDIA GPUs need `--target gpu`, which adds the CUDA toolkit. Its major version must be that of
# the torch that the targets install: `--build-arg CUDA=nvidia/cuda:VERSION-devel-ubuntu22.04` chooses another.
ARG CUDA=nvidia/cuda:13.0.2-devel-ubuntu22.04
FROM python:3.11-slim-bookworm AS farm

# The compiler and Git stay, because nodes build targets' environments at night.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential cmake git ninja-build tzdata \
    && rm -rf /var/lib/apt/lists/*

COPY . /srv/logit-farm
# llama.cpp is left to targets' `packages`, so that it is compiled for the CPU that runs it.
RUN pip install --no-cache-dir --constraint /srv/logit-farm/constraints.txt "/srv/logit-farm[postgres]" \
    && install /srv/logit-farm/infra/ray-node /usr/local/bin/ray-node

RUN useradd --create-home --uid 1000 farm
USER 1000
WORKDIR /home/farm
# KubeRay starts Ray without ray-node, so its quiet settings are repeated here. The folders are for volumes.
RUN echo '{}' >ray_bootstrap_config.yaml && mkdir -p .cache /tmp/ray
ENV HOME=/home/farm RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:

CMD ["farm", "--help"]

FROM ${CUDA} AS toolkit

# FlashInfer compiles its kernels when vLLM starts, and llama.cpp is compiled for CUDA. Both need nvcc.
FROM farm AS gpu
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/
ENV CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility

# The last stage is the one that is built by default.
FROM farm
