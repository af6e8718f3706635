# The whole course on the emulator, for x86-64 and Arm. `docker compose up` builds and starts it: docs/containers.md.
FROM debian:bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates g++ git python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/source
ARG EXTRAS=cpp
RUN python3 -m venv /opt/clinic \
    && /opt/clinic/bin/pip install --no-cache-dir --constraint /opt/source/requirements.lock "/opt/source[$EXTRAS]" \
    && useradd --create-home --shell /bin/bash student

ENV PATH=/opt/clinic/bin:$PATH
ENV CLINIC_PYTHON=/opt/clinic/bin/python
WORKDIR /course
EXPOSE 8888
ENTRYPOINT ["/bin/sh", "/opt/source/.devcontainer/as-owner.sh"]
# The container's own loopback cannot be reached from the host. compose.yaml publishes the port on the host's.
CMD ["clinic", "start", "--no-browser", "--ip=0.0.0.0", "--port=8888"]
