# FLAVOUR is cuda or cpu. torch's wheels carry CUDA, so the host needs only the driver and NVIDIA's toolkit.
FROM python:3.11-slim-bookworm AS build
ARG FLAVOUR=cuda
ENV PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1
WORKDIR /src
COPY . .
RUN bash docker/install "$FLAVOUR" /opt/memiml

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home memiml && install -d -o memiml -g memiml /data /models /opt/models
COPY --from=build /opt/memiml /opt/memiml
# Listening beyond loopback makes the service insist on MEMIML_API_KEYS.
ENV PATH=/opt/memiml/bin:$PATH \
    HF_HOME=/models \
    MEMIML_DATA_DIR=/data \
    MEMIML_HOST=0.0.0.0 \
    MEMIML_PORT=8000
USER 10001
VOLUME ["/data", "/models"]
EXPOSE 8000
# The first start downloads the backbones. Unlike urllib, http.client never goes through HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=10s --start-period=10m \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MEMIML_PORT']), timeout=8); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["memiml"]
CMD ["serve"]

# With the shipped models' backbones built in, for a host with no network.
FROM base AS offline
ARG FLAVOUR=cuda
ENV HF_HOME=/opt/models
RUN memiml download && if [ "$FLAVOUR" = cuda ]; then memiml download dialogue-large; fi
ENV HF_HUB_OFFLINE=1

FROM base AS online
