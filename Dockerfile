ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
COPY wattshed/__init__.py wattshed/
RUN touch README.md \
 && python3 -m venv /opt/wattshed \
 && /opt/wattshed/bin/pip install --no-cache-dir --constraint constraints.txt ".[drivers,weather]"
COPY . .
RUN /opt/wattshed/bin/pip install --no-cache-dir --no-deps --force-reinstall .

FROM ${BASE}
LABEL org.opencontainers.image.title="Wattshed" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/wattshed /opt/wattshed
# The arrays are small, and a pool of threads for each of the node's cores would only cost memory.
ENV PATH=/opt/wattshed/bin:/usr/local/bin:/usr/bin:/bin \
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1 USER=wattshed
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["wattshed"]
CMD ["run", "--metrics-address=0.0.0.0:8080"]
