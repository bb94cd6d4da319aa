# CPU: docker build -t tilelabel .
# GPU: docker build -t tilelabel:gpu --build-arg RUNTIME=gpu .
ARG RUNTIME=cpu

FROM ubuntu:24.04 AS cpu
FROM nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04 AS gpu

FROM ${RUNTIME}
ARG RUNTIME
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl python3-venv \
    && rm -r /var/lib/apt/lists/* \
    && python3 -m venv /opt/tilelabel \
    && useradd --uid 10001 --create-home tilelabel \
    && install --directory --owner tilelabel --mode 700 /data
ENV PATH=/opt/tilelabel/bin:$PATH TILELABEL_DATA_DIR=/data NUMBA_CACHE_DIR=/home/tilelabel/numba
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[${RUNTIME},production,products]"

USER 10001
WORKDIR /home/tilelabel
RUN python -m tilelabel.warm_up
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tilelabel"]
CMD ["serve", "--host", "0.0.0.0"]
