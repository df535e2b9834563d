# Two images: `service`, and `worker` for a machine with an NVIDIA driver.
FROM python:3.15-slim-bookworm AS base
# The host device is compiled on first use: for rehearsals, and for the dashboard's text from a model.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ bubblewrap \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home keepgate \
    && install --directory --owner keepgate --mode 700 /data /backups
ENV KEEPGATE_HOME=/data PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
WORKDIR /home/keepgate

FROM base AS service
RUN --mount=target=/source,rw pip install --constraint /source/constraints.txt '/source[service,postgres,s3]'
USER keepgate
EXPOSE 8765
CMD ["keepgate", "serve", "--host", "0.0.0.0"]

FROM base AS worker
# cuda12 runs on drivers of both generations.
ARG CUDA=cuda12
RUN --mount=target=/source,rw pip install --constraint /source/constraints.txt "/source[worker,${CUDA}]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER keepgate
CMD ["keepgate", "worker", "--device", "cuda"]
