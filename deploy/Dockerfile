# From the repository's root: docker build -f deploy/Dockerfile -t trimtab .
ARG BASE=python:3.11-slim
FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/trimtab && /opt/trimtab/bin/pip install --no-cache-dir .

FROM ${BASE}
COPY --from=build /opt/trimtab /opt/trimtab
RUN useradd --uid 10001 --no-create-home trimtab && install -d -o trimtab /data
# Listening beyond loopback, it will not start without both tokens.
ENV PATH=/opt/trimtab/bin:$PATH \
    TRIMTAB_LISTEN=0.0.0.0:8470 \
    TRIMTAB_DATA=/data
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=15s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]
ENTRYPOINT ["trimtab"]
CMD ["serve"]
