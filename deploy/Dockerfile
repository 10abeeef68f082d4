# Build from the repository's root: docker build -f deploy/Dockerfile -t airmend:0.2.0 .
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY models models
COPY service service
COPY training training
# Code that the build compiled would lie in a folder that the service cannot write, where numba does not look.
RUN python -m venv /opt/airmend && HATCH_BUILD_NO_HOOKS=true /opt/airmend/bin/pip install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/airmend /opt/airmend
# State lives in Kafka. Compiled code is kept where only the service's user can write, since whatever is there is run.
RUN install -d -o 10001 -g 10001 -m 700 /var/cache/airmend
ENV PATH=/opt/airmend/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/airmend \
    AIRMEND_HOST=0.0.0.0 \
    AIRMEND_PORT=8000
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"AIRMEND_PORT\"]}/healthz')"]
ENTRYPOINT ["airmend"]
CMD ["run"]
