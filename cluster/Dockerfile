# A node of a cluster, head or worker. From the root of a clone:
#   docker build -f cluster/Dockerfile -t fuzzy-rllib:0.2.0 .
# For libraries or data files that your environments need, build an image of your own on top.
FROM python:3.11-slim-bookworm

# g++ is for sweeps with `compile`, and wget for KubeRay's health probes.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wget \
    && rm -rf /var/lib/apt/lists/*

# The default torch is a CUDA build of several GB, and no GPU is used.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt /source/
RUN pip install --no-cache-dir --no-deps --index-url "$TORCH_INDEX" --constraint /source/constraints.txt torch

COPY pyproject.toml README.md /source/
COPY fuzzy_rllib /source/fuzzy_rllib
COPY tune_configs /source/tune_configs
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]"

# KubeRay runs `ray start` itself, so the image says what `fuzzy-rllib cluster` otherwise would.
# Without that file in its home, a Ray head asks the clouds' metadata addresses where it runs.
RUN useradd --create-home --uid 1000 ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
USER 1000
WORKDIR /home/ray

ENTRYPOINT ["fuzzy-rllib", "cluster"]
CMD ["head"]
