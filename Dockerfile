ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE}
LABEL org.opencontainers.image.title="Wattshed" org.opencontainers.image.licenses="Apache-2.0"
# The arrays are small, and a pool of threads for each of the node's cores would only cost memory.
ENV PATH=/opt/wattshed/bin:/usr/local/bin:/usr/bin:/bin \
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1 USER=wattshed

# The dependencies come first, so that a change to the code neither installs nor pushes them again.
COPY pyproject.toml constraints.txt /source/
COPY wattshed/__init__.py /source/wattshed/
RUN touch /source/README.md \
 && python3 -m venv /opt/wattshed \
 && pip install --no-cache-dir --constraint /source/constraints.txt "/source[drivers,files,weather]"
COPY . /source
RUN pip install --no-cache-dir --no-deps --force-reinstall /source

USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["wattshed"]
CMD ["run", "--metrics-address=:8080"]
